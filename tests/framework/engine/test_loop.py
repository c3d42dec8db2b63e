import json
import os
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

import framework as rl
from framework.callbacks.schedule import Schedule
from framework.callbacks.table import HOOKS
from framework.errors import Diverged
from tests.helpers import Signs, lines, run_signs, same_weights, signs_agent


def test_callbacks_run_in_the_documented_order():
    calls = []
    names = HOOKS.keys() - {"forward_model_generator", "extra_loss", "state_dict", "load_state_dict"}
    run_signs({n: lambda *_, n=n: calls.append(n) for n in names}, maxepoch=1, epoch_size=16, intermediate_step=2)
    batch = ["forward_model_batch_postprocess", "onSample"]
    assert calls == [
        *["forward_model_init"] * 2,
        *["onStart", "onStartEpoch", "thread_init"],
        *[*batch, "onUpdate"] * 2,
        "print_intermediate",
        *[*batch, "onForward"] * 2,
        *["checkpoint_filename", "tune_lr", "print", "onAdditionalTest", "onEndEpoch", "onEnd"],
    ]


def test_it_learns_and_fills_the_run_folder():
    table = {"onEndEpoch": lambda state: state.log("mine", 7), "checkpoint_filename": lambda s, err: f"e{s.epoch}.st"}
    state = run_signs(table, epoch_size=400, epoch_size_test=100, alpha=0.1, out="run", keep_every=2)
    first, last = lines("run")
    assert list(last) == ["epoch", "step", "samples", "seconds", "lr", "train", "test"]
    assert (first["step"], last["epoch"], last["samples"], last["test"]["mine"]) == (50, 2, 800, 7)
    assert last["test"]["accuracy"] == state.test_errs["accuracy"] > 95
    assert state.saved_filename == "run/e2.st"
    names = {"best.safetensors", "last.safetensors", "epoch-0002.safetensors", "e1.st", "e2.st"}
    assert names < set(os.listdir("run"))
    assert json.loads(Path("run/options.json").read_text())["versions"]["torch"] == version("torch")
    assert [event.step for event in EventAccumulator("run").Reload().Scalars("test/accuracy")] == [400, 800]


def test_the_test_pass_is_the_same_samples_in_eval_mode_without_gradients():
    seen = []

    def watch(state):
        assert (state.agent.training, model.training, torch.is_grad_enabled()) == (False, False, False)
        seen.append(state.sample)

    model = nn.Sequential(nn.Linear(3, 2), nn.Dropout())
    state = run_signs({"onForward": watch}, model=model, nthread=2)
    assert [len(sample["s"]) for sample in seen] == [8, 4, 8, 4]
    s, a = (torch.cat([sample[key] for sample in seen]) for key in "sa")
    assert torch.equal(s[:12], s[12:])
    assert torch.equal(a, (s[:, 0] > 0).long())
    assert state.test_errs["policy"] == pytest.approx(nn.functional.cross_entropy(model.eval()(s), a).item())


def test_callbacks_can_replace_the_sample():
    seen = []
    table = {
        "forward_model_batch_postprocess": lambda sample: {**sample, "extra": 1},
        "onSample": lambda state: setattr(state, "sample", {"extra": state.sample["extra"] + 1}),
    }
    run_signs(table, optim=lambda agent, sample: seen.append((agent.training, sample)) or {"x": 0}, maxepoch=1)
    assert seen == [(True, {"extra": 2})] * 3 + [(False, {"extra": 2})] * 2


@pytest.mark.parametrize(
    ("options", "table", "steps"),
    [
        ({"total_steps": 32, "test_every": 9}, {}, 4),
        ({"max_seconds": 1e-9}, {}, 1),
        ({"stop_at": 100}, {}, 3),
        ({"stop_at": 0, "loss": "accuracy"}, {}, 3),
        ({"alpha": 0.008, "minlr": 1e-4, "maxepoch": 9}, {"tune_lr": lambda state: state.agent.reduce_lr(10)}, 6),
        ({"test_every": 9}, {"onUpdate": lambda state: state.step == 2 and state.stop()}, 2),
    ],
)
def test_each_way_to_stop_ends_with_a_test_pass(options, table, steps):
    state = run_signs(table, **options)
    assert state.step == steps
    assert lines(state.out)[-1]["test"] == state.test_errs != {}


def test_the_best_checkpoint_follows_the_metric():
    scores, saved = [1, 3, 2, 3], []
    table = {
        "onForward": lambda state: state.log("mine", scores[state.epoch - 1]),
        "onEndEpoch": lambda state: saved.append(state.model_saved),
    }
    assert run_signs(table, loss="mine", maximize=True, maxepoch=4).best == 3
    assert saved == [True, True, False, False]


def test_a_decay_follows_the_budget_from_any_rate_that_a_callback_sets():
    table = {"onStartEpoch": lambda state: state.epoch == 3 and state.agent.set_lr(1.0)}
    state = run_signs(table, alpha=0.4, schedule="linear", maxepoch=4)
    assert [line["lr"]["policy"] for line in lines(state.out)[:3]] == pytest.approx([0.3, 0.2, 0.5])


def test_darkforests_plateau_rule():
    cuts, schedule = [], Schedule()
    for epoch in range(1, 80):
        agent = SimpleNamespace(reduce_lr=lambda ratio, epoch=epoch: cuts.append((epoch, ratio)))
        opt = SimpleNamespace(schedule="plateau")
        schedule.tune_lr(SimpleNamespace(epoch=epoch, model_saved=epoch == 55, agent=agent, opt=opt))
    assert cuts == [(30, 1.2), (51, 1.2), (76, 1.2)]


class Misspelt:
    def on_sample(self, state): ...


class Unsavable:
    def state_dict(self):
        return {"lock": threading.Lock()}

    def load_state_dict(self, saved): ...


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"onSampel": print}, {}, "did you mean onSample"),
        (Misspelt(), {}, "did you mean onSample"),
        (Unsavable(), {}, "cannot save a lock"),
        ({"print": lambda state: None}, {}, r"function of \(log, state\)"),
        ({}, {"loss": "acuracy"}, "did you mean accuracy"),
        ({}, {"make": object}, "returned a object"),
        ({}, {"init_from": "absent"}, "no checkpoint at absent"),
    ],
)
def test_a_mistake_is_refused_before_there_is_a_run_folder(table, options, message):
    with pytest.raises(rl.UsageError, match=message):
        run_signs(table, **options)
    assert os.listdir() == []


def test_a_new_run_never_takes_an_old_folder():
    assert run_signs().out != run_signs().out
    run_signs(out="run")
    with pytest.raises(rl.UsageError, match="already holds a run"):
        run_signs(out="run")
    assert len(lines("run")) == 2


def test_a_diverged_run_stops_and_keeps_its_last_good_checkpoint():
    with pytest.raises(Diverged, match="not finite by update 6"):
        run_signs({"onSample": lambda state: state.epoch == 2 and state.sample["s"].fill_(torch.nan)}, out="run")
    assert run_signs(out="run", resume=True).step == 6


def test_it_is_a_good_guest():
    error, threads, handler = KeyError("mine"), set(threading.enumerate()), signal.getsignal(signal.SIGINT)

    def fail(state):
        raise error

    with pytest.raises(KeyError) as caught:
        run_signs({"onForward": fail}, nthread=3)
    assert caught.value is error
    assert set(threading.enumerate()) <= threads
    assert signal.getsignal(signal.SIGINT) is handler
    with ThreadPoolExecutor() as pool:
        assert pool.submit(run_signs).result().epoch == 2


class Tally:
    def __init__(self):
        self.counts = Counter()

    def onUpdate(self, state):
        self.counts.update(state.sample["a"].tolist())

    def state_dict(self):
        return {"counts": self.counts}

    def load_state_dict(self, saved):
        self.counts = saved["counts"]


@pytest.mark.parametrize(("hook", "step"), [("onUpdate", 1), ("onUpdate", 5), ("onForward", 3), ("onEndEpoch", 6)])
def test_an_interrupted_run_resumes_exactly(hook, step):
    def run(*tables, **options):
        torch.manual_seed(0)
        return run_signs(*tables, model=nn.Sequential(nn.Linear(3, 2), nn.Dropout()), maxepoch=3, nthread=2, **options)

    tally, resumed_tally = Tally(), Tally()
    whole = run(tally, out="whole")
    with pytest.raises(KeyboardInterrupt, match="resume=True, out='cut'"):
        run(Tally(), {hook: lambda state: state.step == step and signal.raise_signal(signal.SIGTERM)}, out="cut")
    resumed = run(resumed_tally, out="cut", resume=True)
    assert same_weights(whole.agent.bundle, resumed.agent.bundle)
    assert tally.counts == resumed_tally.counts
    assert [{**line, "seconds": 0} for line in lines("cut")] == [{**line, "seconds": 0} for line in lines("whole")]


GENERATOR = {"forward_model_generator": lambda context, partition: Signs()}


def test_a_second_run_starts_its_schedule_over_under_its_own_options():
    agent, rates = signs_agent(alpha=0.5), []
    tables = [GENERATOR, {"onStart": lambda state: rates.append(state.agent.get_lr("policy"))}]
    rl.run_rl(agent, tables)
    rl.run_rl(agent, tables)
    agent.set_lr(0.25)
    rl.run_rl(agent, tables)
    rl.run_rl(agent, tables, signs_agent(alpha=0.125).opt)
    assert rates == pytest.approx([0.5, 0.5, 0.25, 0.125])


def test_a_stop_at_the_end_of_an_untested_epoch_still_gives_a_best_checkpoint():
    state = run_signs({"onEndEpoch": lambda state: state.stop()}, test_every=5)
    assert (state.epoch, state.best, Path(state.saved_filename).exists()) == (1, state.test_errs["policy"], True)


def test_an_early_failure_costs_neither_the_folder_nor_the_epoch():
    with pytest.raises(ZeroDivisionError):
        run_signs({"onUpdate": lambda state: 1 / 0}, out="run")
    with pytest.raises(rl.UsageError, match="did you mean accuracy"):
        run_signs({"onSample": lambda state: None}, out="run", loss="acuracy", maximize=True)
    steps = []
    run_signs({"onUpdate": lambda state: steps.append(state.step)}, out="run", resume=True, loss="accuracy", maxepoch=3)
    assert steps == [4, 5, 6, 7, 8, 9]


@pytest.mark.parametrize(("name", "best"), [("val_accuracy", 6), ("perplexity", 3)])
def test_a_users_metric_is_judged_by_its_name(name, best):
    seen = []
    state = run_signs({"onUpdate": seen.append}, optim=lambda agent, sample: {name: len(seen)})
    assert state.best == best


def test_a_loaded_agent_does_not_go_back_to_its_starting_weights():
    tuned = run_signs(init_from=run_signs().out)
    assert rl.load_agent(tuned.out, signs_agent().bundle).opt.init_from is None


def test_the_epoch_line_says_where_the_time_went(monkeypatch):
    now, logs = [0.0], []
    monkeypatch.setattr("framework.callbacks.timing.now", lambda: now[0])

    def spend(seconds):
        now[0] += seconds

    class Slow(Signs):
        def forward(self, action):
            spend(0.125)
            return super().forward(action)

    table = {"onUpdate": lambda state: spend(3), "onForward": lambda state: spend(2)}
    run_signs(table, {"print": lambda log, state: logs.append(log)}, make=Slow)
    # 24 samples in 3 updates, and 12 in 2 test batches.
    assert [log.split(" | ")[-1] for log in logs] == ["data 3.0 s  update 9.0 s  test 5.5 s  2 samples/s"] * 2

import signal
import threading
from functools import partial

import gymnasium as gym
import pytest
import torch

import framework as rl
from framework.errors import RankFailed
from framework.io import checkpoints
from tests.helpers import lines
from tests.toy_envs import DISCRETE_RULES, SYNCHRONOUS_RULES, Counting, Match, run


def workers_alive():
    return [thread.name for thread in threading.enumerate() if thread.name.startswith("moyo-worker")]


@pytest.mark.parametrize(
    ("rule", "kind", "more"),
    [
        ("impala", "discrete", {"batchsize": 64}),
        ("a3c", "discrete", {}),
        ("q_learning", "discrete", {"batchsize": 32, "warmup": 100}),
        ("cacla", "box", {"batchsize": 32, "warmup": 100}),
    ],
)
def test_it_learns_a_toy_task(rule, kind, more):
    options = {"total_steps": 4000, "epoch_size": 1000, "num_forward_models": 8, "alpha": 0.01, "episodes": 8}
    assert run(partial(Match, kind), rule, asynchronous=True, normalize_obs=True, **options, **more).best > 1.5
    assert workers_alive() == []


@pytest.mark.parametrize("rule", SYNCHRONOUS_RULES)
def test_the_server_owns_the_optimizers_of_every_rule(rule):
    stepped_in, learners = set(), set()

    def watch(state):
        state.agent.bundle.gradient_modifier = lambda *_: stepped_in.add(threading.current_thread())

    table = {"onStart": watch, "onSample": lambda state: learners.add(state.agent)}
    state = run(partial(Match, "discrete" if rule in DISCRETE_RULES else "box"), rule, table, asynchronous=True)
    assert stepped_in == {threading.main_thread()}
    assert learners - {state.agent}
    assert state.agent.optimizers.state_dict()["moments"][state.opt.actor]
    assert not any(agent.optimizers.state_dict()["moments"] for agent in learners - {state.agent})


def test_the_server_owns_the_counts_and_the_first_warm_up_fixes_the_scaling():
    state = run(partial(Match, "box"), "cacla", asynchronous=True, total_steps=600, num_workers=3)
    # A learner may be between its gradient and its report when the run ends.
    assert 0 <= state.agent.learner.saved["updates"] - state.step <= 3
    assert state.agent.learner.saved["actor_iterations"] > 0
    assert state.agent.bundle.scaling["policy"].count == state.opt.warmup


def test_impala_gets_the_log_probabilities_that_acted_and_its_actors_wait():
    steps, samples = [], []

    def make():
        return gym.wrappers.TransformReward(Match("discrete"), lambda r: steps.append(r) or r)

    def watch(state):
        samples.append(state.sample)
        threading.Event().wait(0.02)  # a slow learner
        assert len(steps) <= state.samples + 2 * 8 + 8 * state.epoch  # a rollout an actor, and the test passes

    state = run(make, "impala", {"onUpdate": watch}, batchsize=16, alpha=0, normalize_obs=False)
    for sample in samples:
        logits = state.agent.bundle.output("policy", sample["s"].flatten(0, 1))
        expected = logits.log_softmax(1).gather(1, sample["a"].view(-1, 1) - 5).view(8, 2)
        torch.testing.assert_close(sample["log_prob"], expected)
    assert {"policy", "value", "entropy", "kl", "policy_lag"} <= state.errs.keys()
    assert state.errs["policy_lag"] > 0


@pytest.mark.parametrize("rule", ["impala", "a3c"])
def test_a_workers_error_comes_out_and_masks_hold(rule):
    assert run(Counting, rule).step > 0  # it asserts that each action is legal
    with pytest.raises(ValueError, match="step 5: the reward is") as caught:
        run(partial(Counting, fault="reward is"), rule)
    assert "in worker" in caught.value.__notes__[0]
    assert workers_alive() == []


def test_a_silent_worker_is_not_waited_for():
    release = threading.Event()
    with pytest.raises(RankFailed, match=r"worker 1 has been silent for 0\.3 s"):
        run(Counting, "a3c", {"onSample": lambda _: release.wait()}, num_workers=1, worker_timeout=0.3)
    release.set()
    for thread in threading.enumerate():
        if thread.name in workers_alive():
            thread.join()


def test_learners_follow_options_and_can_stop_the_run():
    def learner(state):
        if state.rank and state.opt.entropy_weight == 0.25:
            state.stop()

    table = {"onSample": learner, "onEndEpoch": lambda state: setattr(state.opt, "entropy_weight", 0.25)}
    assert run(Counting, "a3c", table, total_steps=10_000).epoch == 2


@pytest.mark.parametrize("rule", ["impala", "a3c"])
def test_it_resumes_from_weights_optimizers_and_counters(rule):
    more = {"out": "run", "resume": True, **({"batchsize": 8} if rule == "impala" else {})}
    with pytest.raises(KeyboardInterrupt):
        run(Counting, rule, {"onUpdate": lambda state: state.step == 8 and signal.raise_signal(signal.SIGTERM)}, **more)
    saved, seen = checkpoints.load("run/last.safetensors", "models", "training"), []

    def check(state):
        torch.testing.assert_close(
            dict(state.agent.bundle.models["value"].state_dict()), saved["models"]["value"]["weights"]
        )
        torch.testing.assert_close(state.agent.optimizers.state_dict(), saved["training"]["optimizers"])
        seen.append(state.step)

    assert run(Counting, rule, {"onStart": check}, num_workers=1, **more).samples >= 96
    assert (seen, [line["epoch"] for line in lines("run")]) == ([8], [1, 2])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--optim a3c --no-asynchronous", "always asynchronous"),
        ("--optim ppo --num_workers 2", "needs --asynchronous"),
        ("--asynchronous", "own data ignores --asynchronous"),
    ],
)
def test_flags_that_do_not_fit_are_refused(flags, message):
    with pytest.raises(rl.UsageError, match=message):
        rl.parse_options(flags.split())


def test_impala_scales_the_rewards_that_callbacks_have_changed():
    def factor(scale):
        table = {"forward_model_batch_postprocess": lambda sample: sample.update(r=sample["r"] * scale)}
        return run(Counting, "impala", table, batchsize=32).agent.bundle.reward_scaling.factor

    assert 50 < factor(0.01) / factor(1) < 200


def test_mistakes_that_would_train_nothing_are_named():
    weight = torch.ones((), requires_grad=True)
    with pytest.raises(rl.UsageError, match=r"through agent\.bundle"):
        run(Counting, "a3c", optim=lambda agent, sample: agent.update(weight * 2))
    with pytest.warns(UserWarning, match="each of 2 learners"):
        run(Counting, "q_learning", asynchronous=True, warmup=60)

"""A user's script that makes many runs in several processes. Each rank writes what it saw to rank-N.json.

One script serves many tests, since starting the processes takes longer than the runs.
"""

import hashlib
import json
import os
import signal
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import gymnasium as gym
import psutil
import torch
from torch import nn

import framework as rl
from framework.capture import backends
from framework.capture.program import interpreted
from framework.comm.group import Group
from framework.learning import all_reduce
from tests.helpers import run_signs
from tests.toy_envs import DISCRETE_RULES, SYNCHRONOUS_RULES, Match, run, tiny


def normed_models(opt, observation_space, action_space):
    return {"q": nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Linear(8, 2))}


class Partly(nn.Module):
    """Few batches use `rare`, and none uses `never`."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.main = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 2))
        self.rare, self.never = nn.Linear(3, 2), nn.Linear(3, 2)

    def forward(self, s):
        chosen = s[:, 1:2] > 1.3
        return self.main(s) + chosen * self.rare(s) if chosen.any() else self.main(s)


def supervised(*tables, **options):
    """50 updates, on batches that do not split evenly."""
    sizes = {"batchsize": 9, "epoch_size": 90, "epoch_size_test": 19, "maxepoch": 5}
    return run_signs(*tables, model=Partly(), **sizes, weight_decay=0.1, max_grad_norm=0.5, **options)


def sent_during_backward(**options):
    """The buckets that are on their way when the backward pass reaches the first layer."""
    torch.manual_seed(0)
    model, counts = nn.Sequential(nn.Linear(3, 8), nn.Linear(8, 2)), []
    with mock.patch.object(Group, "begin_sum", autospec=True, side_effect=Group.begin_sum) as sent:
        model[0].weight.register_hook(lambda _: counts.append(sent.call_count))
        run_signs(model=model, **options)
    return counts[0]


def control(rule, *tables, **options):
    name = "CartPole-v1" if rule in DISCRETE_RULES or rule in ("impala", "a3c") else "Pendulum-v1"
    return run(partial(gym.make, name, max_episode_steps=17), rule, *tables, normalize_obs=True, **options)


def after_async(out, **options):
    """One agent, of which only rank 0 has stepped the optimizers."""
    agent = control("actor_critic", asynchronous=True, **options).agent
    table = {"forward_model_generator": lambda *_: gym.make("CartPole-v1")}
    return rl.run_rl(agent, table, tiny("actor_critic", out=out, **options))


class Tally:
    batches = 0

    def onStart(self, state):
        self.at_start, self.batches = self.batches, 1000

    def onSample(self, state):
        self.batches += 1

    def state_dict(self):
        return {"batches": self.batches}

    def load_state_dict(self, saved):
        self.batches = saved["batches"]


def at(step, rank, action):
    return {"onUpdate": lambda state: (state.step, state.rank) == (step, rank) and action(state)}


def summary(state):
    weights = b"".join(value.numpy().tobytes() for value in state.agent.bundle.state_dict().values())
    counts = {name: value for name, value in state.agent.learner.saved.items() if isinstance(value, int)}
    numbers = {"errs": state.errs, "test": state.test_errs, "lr": state.agent.get_lr(), "counts": counts}
    return {"weights": hashlib.sha1(weights).hexdigest(), "step": state.step, "samples": state.samples, **numbers}


def outcome(function, *arguments, **options):
    try:
        return summary(function(*arguments, **options))
    except (Exception, KeyboardInterrupt) as error:
        return f"{type(error).__name__}: {error}"


def main(size):
    seen, rank, ours = {}, int(os.environ.get("RANK", 0)), {"nGPU": size}
    terminate = at(3, 1, lambda _: signal.raise_signal(signal.SIGTERM))

    def note(name, function, *arguments, **options):
        seen[name] = outcome(function, *arguments, **{"out": name, **ours, **options})

    note("supervised", supervised)
    sockets = psutil.Process().net_connections()
    seen["listening"] = sorted({each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN})
    with mock.patch.object(all_reduce, "BUCKET_BYTES", 8):
        note("buckets", supervised)
        seen["sent early"] = sent_during_backward(out="early", **ours)
    with mock.patch.object(backends, "for_cpu", lambda graph, *_: interpreted(graph)):
        note("compiled", run_signs, compile=True)
        note("eager", run_signs)
    note("cut", supervised, terminate)
    note("stopped", supervised, at(13, 1, rl.State.stop), at(5, 0, lambda state: state.agent.set_lr(0.5)))
    note("printed", supervised, {"print": lambda _, state: setattr(state.opt, "epoch_size", 18)})
    note("timed", run_signs, max_seconds=0.3)
    note("failed", supervised, at(3, 1, lambda _: 1 / 0))
    note("unequal", supervised, seed=rank)
    for rule in SYNCHRONOUS_RULES:
        first = []
        note(rule, control, rule, {"onUpdate": lambda state, first=first: first.append(state.sample["s"].sum().item())})
        seen[f"{rule} saw"] = first[0]
        note(f"{rule} cut", control, rule, terminate)
        note(f"{rule} resumed", control, rule, out=f"{rule} cut", resume=True)
    note("prioritized", control, "sac", prioritized=True)
    note("normed", control, "q_learning", model_name=f"{__name__}:normed_models")
    note("actor queue", run, partial(Match, "box"), "cacla", total_steps=400)
    for rule, more in {"impala": {"batchsize": 8}, "a3c": {}, "cacla": {"asynchronous": True}}.items():
        note(f"async {rule}", control, rule, **more)
    note("async failed", control, "a3c", {"onSample": lambda state: state.rank and 1 / 0})
    note("async cut", control, "a3c", {"onSample": lambda state: state.rank and signal.raise_signal(signal.SIGTERM)})
    note("async resumed", control, "a3c", out="async cut", resume=True)
    note("async tables", control, "a3c", Tally())
    note("async tables", control, "a3c", tally := Tally(), resume=True, total_steps=192)
    seen["tally"] = [tally.at_start, tally.batches]
    note("after async", after_async)
    Path(f"rank-{rank}.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    os.chdir("work")
    main(int(sys.argv[1]))

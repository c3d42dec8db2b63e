"""Which graphs are built when, with a stand-in for the compiler."""

import pickle
import threading
from functools import partial

import gymnasium as gym
import pytest
import torch

from framework.capture import backends
from framework.capture.graph import function_of
from framework.capture.hooks import Uncapturable
from tests.helpers import same_weights
from tests.toy_envs import run

PENDULUM = partial(gym.make, "Pendulum-v1", max_episode_steps=9)


@pytest.fixture
def builds(monkeypatch, tmp_path):
    """For each wait, the number of graphs that were built in it."""
    counts, build_together = [], backends._build_together

    def count(graphs, on_wait):
        counts.append(len(graphs))
        build_together(graphs, on_wait)

    def load(path):
        function = torch.no_grad()(function_of(pickle.loads(path.read_bytes())))
        return lambda inputs: function(*inputs)

    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setattr("framework.engine.compiling.missing_for_compile", lambda device: None)
    monkeypatch.setattr(backends, "_build", lambda job, at, _: (at / "graph.pt2").write_bytes(pickle.dumps(job[0])))
    monkeypatch.setattr(backends, "_build_together", count)
    monkeypatch.setattr(backends.inductor, "load_package", load)
    return counts


@pytest.mark.parametrize(("rule", "graphs"), [("ppo", 2), ("sac", 3), ("td3", 3)])
def test_a_run_waits_once_and_learns_the_same_from_the_cache(rule, graphs, builds):
    cold, warm = (run(PENDULUM, rule, compile=True, out=out).agent.bundle for out in ("cold", "warm"))
    assert builds == [graphs]
    assert same_weights(cold, warm)


def graph(source):
    return type("Graph", (), {"source": source}), []


def test_an_interrupt_ends_every_build(builds, monkeypatch):
    ended = []

    def endless(job, at, go_on):
        try:
            while not threading.Event().wait(0.01):
                go_on()
        finally:
            ended.append(at)

    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(backends, "_build", endless)
    with pytest.raises(KeyboardInterrupt):
        backends.for_cpu(*graph("first"), interrupt, lambda: [graph("later")])
    assert len(ended) == 2 and not any(folder.exists() for folder in ended)
    assert not list(backends.cache_folder().glob("*.pt2"))


def test_a_graph_that_cannot_be_built_fails_only_its_own_call(builds, monkeypatch):
    build = backends._build

    def fussy(job, at, go_on):
        if job[0] == "later":
            raise Uncapturable("the compiler failed")
        build(job, at, go_on)

    monkeypatch.setattr(backends, "_build", fussy)
    assert backends.for_cpu(*graph("def run(): return [1]"), print, lambda: [graph("later")])([]) == [1]
    with pytest.raises(Uncapturable, match="the compiler failed"):
        backends.for_cpu(*graph("later"), print)

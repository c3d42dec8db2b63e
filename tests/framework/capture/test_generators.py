"""Code that handles a random generator gives eager's result under --compile."""

import random
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import framework as rl
from framework.capture import backends
from tests.helpers import run_signs


def forked(block, x):
    with torch.random.fork_rng([]):
        return block(x)


def twice(block, x):
    state, first = torch.get_rng_state(), block(x)
    torch.set_rng_state(state)
    return first + block(x)


def seeded(block, x):
    torch.manual_seed(1)
    return block(x)


def seeded_afterwards(block, x):
    output = block(x)
    torch.default_generator.manual_seed(1)
    return output


OWN = torch.Generator()
WAYS = {
    "checkpoint": lambda block, x: checkpoint(block, x, use_reentrant=False),
    "reentrant": lambda block, x: checkpoint(block, x.clone().requires_grad_(), use_reentrant=True),
    "forked": forked,
    "twice": twice,
    "seeded": seeded,
    "seeded afterwards": seeded_afterwards,
    "own": lambda block, x: block(x) + torch.randn(len(x), 2, generator=OWN),
    "new": lambda block, x: block(x) + torch.rand(len(x), 2, generator=torch.Generator()),
}


class Model(nn.Module):
    def __init__(self, way, dropout):
        super().__init__()
        self.way, self.block = way, nn.Sequential(nn.Linear(3, 16), nn.Dropout(dropout), nn.Tanh(), nn.Linear(16, 2))

    def forward(self, x):
        return self.way(self.block, x) if self.training else self.block(x)


def weights(way, compiled, dropout=0.5):
    torch.manual_seed(0)
    OWN.manual_seed(0)
    run_signs(model=(model := Model(WAYS[way], dropout)), compile=compiled)
    return nn.utils.parameters_to_vector(model.parameters())


@pytest.mark.parametrize("way", WAYS)
def test_it_runs_eagerly_and_says_so(way, graphs, capsys):
    assert torch.equal(weights(way, True), weights(way, False))
    assert "eagerly" in capsys.readouterr().out
    assert sys.getprofile() is None


def test_checkpointing_without_dropout_is_compiled(graphs):
    torch.testing.assert_close(weights("checkpoint", True, 0), weights("checkpoint", False, 0))
    assert graphs


def test_a_compiler_that_fails_leaves_a_wholly_eager_run(monkeypatch, graphs, capsys):
    monkeypatch.setattr(backends, "for_cpu", lambda *_: 1 / 0)
    monkeypatch.setattr(torch, "compile", lambda *_, **__: pytest.fail("it was called"))
    assert run_signs(compile=True).step == 6
    assert "compiling failed" in capsys.readouterr().out


def test_a_recipe_never_records_the_users_own_network(go_flags, graphs, monkeypatch):
    monkeypatch.setattr("framework.engine.compiling.COMPILES_CONVOLUTIONS", ("cpu",))
    flags = [*go_flags, "--recipe", "go-gpu", "--maxepoch", "1", "--no-with_value", "--nthread", "0"]
    rl.train(rl.parse_options([*flags, "--model_name", f"{__name__}:own_network"]))
    assert not graphs
    rl.train(rl.parse_options(flags))
    assert graphs


class OwnNetwork(nn.Conv2d):
    def forward(self, s):
        return super().forward(s).flatten(1)


def own_network(opt):
    return OwnNetwork(opt.num_planes, 1, 1)


def test_the_seed_reaches_python_and_numpy():
    def draws(seed):
        rl.parse_options([], seed=seed)
        return random.random(), np.random.random()

    assert draws(1) == draws(1)
    assert not set(draws(1)) & set(draws(2))


def test_inductor_keeps_its_code_in_the_users_own_folder(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    for given, kept in (("torchinductor_me", False), ("chosen", True)):
        monkeypatch.setenv(backends.INDUCTOR_CACHE, str(tmp_path / given))
        backends._keep_inductor_private()
        expected = tmp_path / given if kept else backends.cache_folder() / "inductor"
        assert backends.os.environ[backends.INDUCTOR_CACHE] == str(expected)


def test_a_damaged_graph_in_our_cache_is_built_again(monkeypatch, tmp_path):
    builds = []
    monkeypatch.setattr(backends, "_cached_file", lambda *_: tmp_path / "graph.pt2")
    monkeypatch.setattr(backends, "_build", lambda job, at, _: builds.append((at / "graph.pt2").write_text("code")))
    monkeypatch.setattr(backends.inductor, "load_package", lambda path: path.read_text())
    graph = type("Graph", (), {"source": ""})
    assert [backends.for_cpu(graph, [], print) for _ in range(2)] == ["code"] * 2
    (tmp_path / "graph.pt2").write_text("c0de")
    assert (backends.for_cpu(graph, [], print), len(builds)) == ("code", 2)

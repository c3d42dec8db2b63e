"""What can be known of compiling for a GPU without one."""

import pickle
from pathlib import Path

import pytest
import torch

import framework as rl
from framework.capture import backends
from framework.capture.program import interpreted
from tests.helpers import ROOT, python

TWICE = """
import torch
from torch._dynamo.utils import counters
from framework.capture import backends
from framework.capture.graph import Graph, Layout
source = "def run(x):\\n    return [torch.ops.aten.sin.default(x)]"
(y,) = backends.for_accelerator(Graph(source, [], [], 1), [Layout.of(torch.ones(3))])([torch.ones(3)])
assert torch.allclose(y, torch.ones(3).sin())
print(counters["inductor"]["fxgraph_cache_hit"])
"""
CONTROL = "--hidden_sizes 16 --total_steps 64 --episodes 1 --num_envs 2"
JOBS = {
    "go": "--datasource toy --dataset_dir {games} --model_name resnet-1x16 --batchsize 8 --total_steps 16 "
    "--epoch_size_test 8 --no-bfloat16",
    "ppo": f"--env CartPole-v1 --optim ppo --rollout_length 32 {CONTROL}",
    "sac": f"--env Pendulum-v1 --optim sac --warmup 32 --batchsize 16 {CONTROL}",
    "alphazero": "--game tests.toy_games:Pile --simulations 2 --num_envs 4 --batchsize 8 --episodes 2 --epoch_size 64 "
    "--maxepoch 1 --model_name mlp-1x16 --no-bfloat16",
}


@pytest.mark.slow
def test_a_second_process_finds_the_graph_in_the_cache(monkeypatch, tmp_path):
    monkeypatch.setenv(backends.INDUCTOR_CACHE, str(tmp_path / "cache"))
    first, second = (python("-c", TWICE) for _ in range(2))
    assert (first.stdout, second.stdout) == ("0\n", "1\n"), first.stderr + second.stderr


def recorded_graphs(name, games, monkeypatch):
    found = []
    monkeypatch.setattr(
        backends, "for_cpu", lambda graph, given, *_: found.append((graph, given)) or interpreted(graph)
    )
    rl.train(rl.parse_options(JOBS[name].format(games=games).split(), compile=True, device="cpu"))
    return [(graph.source, [layout[:3] for layout in layouts]) for graph, layouts in found]


@pytest.mark.slow
@pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="needs a CUDA build of torch, but no card")
@pytest.mark.parametrize("name", JOBS)
def test_an_update_compiles_as_far_as_triton_source(name, games_dir, monkeypatch):
    graphs = recorded_graphs(name, games_dir, monkeypatch)
    Path("graphs").write_bytes(pickle.dumps(graphs))
    done = python(ROOT / "tests/framework/capture/triton_script.py", "graphs")
    assert done.returncode == 0, done.stderr
    kernels = [int(word) for word in done.stdout.split()]
    assert len(kernels) == len(graphs) > 0 and min(kernels) > 0

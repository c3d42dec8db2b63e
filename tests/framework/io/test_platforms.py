"""What CUDA, macOS and Windows need, as far as it can be told without them."""

import contextlib
import io
import sys
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import framework as rl
from bundles.blueprints import build
from bundles.precision import has_bfloat16
from framework.cli import COMMANDS, main
from framework.comm import devices
from framework.comm.group import uses_nccl
from framework.io import shell
from framework.io.tensors import pinned
from framework.tasks.go.opponents import Program
from framework.updates import RULES
from tests.helpers import run_signs
from tests.toy_envs import Match, run


def test_outputs_outlive_the_replay_of_a_cuda_graph(monkeypatch):
    def reusing_its_output(model, mode):
        memory = torch.zeros(1)
        return lambda s: memory.copy_(model(s))

    monkeypatch.setattr(torch, "compile", reusing_its_output)
    bundle = rl.Bundle({"policy": nn.Identity()})
    with bundle.compiled(cuda_graphs=True):
        outputs = [bundle.output("policy", torch.tensor([value])) for value in (1.0, 2.0)]
    assert [output.item() for output in outputs] == [1, 2]


def test_a_step_of_cuda_graphs_spans_all_the_updates_of_a_batch(monkeypatch):
    marks = []
    monkeypatch.setattr(torch.compiler, "cudagraph_mark_step_begin", lambda: marks.append(1))
    table = {"onStart": lambda state: setattr(state.agent.bundle, "uses_cuda_graphs", True)}
    assert run(lambda: Match("box"), "sac", table).step == len(marks)


def test_an_expanded_tensor_is_pinned(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda x: torch.empty_strided(x.shape, x.stride()).copy_(x))
    assert pinned({"s": torch.ones(1).expand(3)}, torch.device("cuda"))["s"].tolist() == [1, 1, 1]


def test_the_go_network_compiles_to_one_graph_with_the_default_precision():
    network = build("go.resnet", planes=4, nstep=1, blocks=1, channels=8).to("cpu")
    network.trunk.use_bfloat16 = None
    assert torch._dynamo.explain(network)(torch.zeros(2, 4, 5, 5)).graph_count == 1


def test_bfloat16_is_asked_of_the_given_card(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: [(7, 5), (8, 0)][device.index])
    assert [has_bfloat16(torch.device("cuda", index)) for index in (0, 1)] == [False, True]


def test_compile_without_triton_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(devices, "find_spec", lambda name: None)
    missing = devices.missing_for_compile(torch.device("cuda"))
    monkeypatch.setattr("framework.engine.compiling.missing_for_compile", lambda _: missing)
    with pytest.raises(rl.UsageError, match="needs Triton"):
        run_signs(compile=True)


def test_asynchronous_workers_stay_off_mps(monkeypatch):
    monkeypatch.setattr(devices, "choose_device", lambda name: torch.device("mps"))
    network = nn.Conv2d(1, 1, 1)
    assert devices.device_for(rl.parse_options([], optim="ppo"), network).type == "mps"
    assert devices.device_for(rl.parse_options([], optim="a3c"), network).type == "cpu"
    with pytest.raises(rl.UsageError, match="MPS"):
        devices.device_for(rl.parse_options([], optim="a3c", device="mps"), network)


def test_cuda_without_nccl_takes_the_way_of_other_devices(monkeypatch):
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: False)
    assert not uses_nccl(torch.device("cuda"))


@pytest.mark.parametrize("words", [*COMMANDS, *(f"train --optim {rule}" for rule in RULES)])
def test_help_reads_well_in_a_windows_code_page(monkeypatch, words):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(raw := io.BytesIO(), "cp1252", write_through=True))
    with pytest.raises(SystemExit):
        main([*words.split(), "--help"])
    assert (b"usage" in raw.getvalue(), b"\\u" in raw.getvalue()) == (True, False)


def test_a_windows_command_keeps_its_backslashes(monkeypatch):
    def refuse(command, **_):
        raise OSError(f"got {command}")

    monkeypatch.setattr(shell, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr("subprocess.Popen", refuse)
    with pytest.raises(rl.UsageError, match=r"got C:\\gnugo\\gnugo.exe --mode gtp"):
        Program(r"C:\gnugo\gnugo.exe --mode gtp", 1)
    assert shell.join(["moyo", r"my runs\a"]) == r'moyo "my runs\a"'

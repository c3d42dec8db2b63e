"""What CUDA, macOS and Windows need, as far as it can be told without them."""

import io
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.torch_version import TorchVersion

import framework as rl
from bundles.blueprints import build
from bundles.mps import guard_batch_norms
from bundles.precision import has_bfloat16
from framework.cli import COMMANDS, main
from framework.comm import devices, launch, siblings
from framework.io import shell
from framework.tasks.games.process import EngineProcess
from framework.updates import RULES
from tests.helpers import python


def test_the_go_network_compiles_to_one_graph_with_the_default_precision():
    network = build("go.resnet", planes=4, nstep=1, blocks=1, channels=8).to("cpu")
    network.trunk.use_bfloat16 = None
    assert torch._dynamo.explain(network)(torch.zeros(2, 4, 5, 5)).graph_count == 1


def test_bfloat16_is_asked_of_the_given_card(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: [(7, 5), (8, 0)][device.index])
    assert [has_bfloat16(torch.device("cuda", index)) for index in (0, 1)] == [False, True]


def test_compile_without_a_compiler_is_refused_by_name():
    command = ["train", "--env", "CartPole-v1", "--compile", "--device", "cpu"]
    done = python(
        "-c",
        f"import os; os.environ.update(PATH='', CXX='none')\nfrom framework.cli import main\nexit(main({command}))",
    )
    assert done.returncode == 2 and "--compile needs a C++ compiler" in done.stderr


def test_asynchronous_workers_stay_off_mps(monkeypatch):
    monkeypatch.setattr(devices, "choose_device", lambda name: torch.device("mps"))
    network = nn.Conv2d(1, 1, 1)
    assert devices.device_for(rl.parse_options([], optim="ppo"), network).type == "mps"
    with pytest.raises(rl.UsageError, match="MPS"):
        devices.device_for(rl.parse_options([], optim="a3c", device="mps"), network)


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
        EngineProcess(r"C:\gnugo\gnugo.exe --mode gtp", 1)
    assert shell.join(["moyo", r"my runs\a"]) == r'moyo "my runs\a"'


@pytest.mark.parametrize(
    ("card", "built", "taken"),
    [
        ((7, 0), "sm_75 sm_80 sm_120 compute_120", "cpu"),
        ((6, 1), "sm_50 sm_60 sm_70", "cuda"),
        ((8, 9), "sm_75 sm_86 sm_90a", "cuda"),
        ((13, 0), "sm_120 compute_120", "cuda"),
        ((12, 0), "sm_80 sm_90", "cpu"),
        ((9, 4), "gfx942", "cuda"),
    ],
)
def test_auto_takes_only_a_card_that_torch_has_kernels_for(card, built, taken, monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: card)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "old card")
    monkeypatch.setattr(torch.cuda, "get_arch_list", built.split)
    assert devices.choose_device("auto").type == taken
    if taken == "cpu":
        with pytest.raises(rl.UsageError, match="no kernels for the old card"):
            devices.choose_device("cuda")


def test_mps_is_taken_only_by_name(monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("mps"))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 1)
    assert [devices.choose_device(name).type for name in ("auto", "mps")] == ["cpu", "mps"]
    assert "--device mps takes it" in devices.device_reason(rl.parse_options([]), torch.device("cpu"))


def test_on_mps_batch_norm_never_sees_channels_last(monkeypatch):
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.13.0"))
    network, seen = nn.Sequential(nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2), nn.Conv2d(2, 2, 1)), []
    guard_batch_norms(network.to(memory_format=torch.channels_last), torch.device("mps"))

    def look(norm, inputs, output):
        seen.append(inputs[0].is_contiguous())
        output.grad_fn.register_prehook(lambda gradients: seen.append(gradients[0].is_contiguous()))

    network[1].register_forward_hook(look)
    network(torch.randn(2, 2, 3, 3).to(memory_format=torch.channels_last)).square().sum().backward()
    assert seen == [True, True]


def test_the_loopback_interface_has_the_name_that_windows_gives_it(monkeypatch):
    addresses = {"local network": "10.0.0.2", "Loopback Pseudo-Interface 1": "127.0.0.1"}
    found = {name: [SimpleNamespace(address=address)] for name, address in addresses.items()}
    monkeypatch.setattr("psutil.net_if_addrs", lambda: found)
    assert launch.loopback_interface() == "Loopback Pseudo-Interface 1"


def test_a_seed_is_asked_to_stop_by_a_signal_that_it_can_catch():
    script = "import signal, time\nsignal.signal(signal.SIGTERM, lambda *_: exit(7))\nprint(flush=True)\ntime.sleep(60)"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        siblings.ask_to_stop(process)
    assert process.returncode == 7

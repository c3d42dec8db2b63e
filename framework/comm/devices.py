"""Chooses the device of each rank."""

import os
import shutil
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import nn

from framework.comm.ranks import local_rank, world_size
from framework.config.experience import WorkerOptions
from framework.config.options import Options, view
from framework.errors import UsageError

SMALL = 1_000_000  # weights of a whole Bundle, target networks included


def choose_device(name: str) -> torch.device:
    available = torch.accelerator.current_accelerator(check_available=True)
    if name == "auto":
        return available or torch.device("cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        raise UsageError(f"unknown --device {name!r}: use auto, cpu, cuda, cuda:N or mps") from None
    found = available and device.type == available.type and (device.index or 0) < torch.accelerator.device_count()
    if device.type != "cpu" and not found:
        raise UsageError(f"--device {name}: torch finds no such device on this machine")
    return device


def device_for(opt: Options, bundle: nn.Module) -> torch.device:
    """Each process on a machine has a GPU of its own. Asynchronous workers beyond the GPUs take the CPU."""
    device, number = choose_device(opt.device), local_rank()
    alone, asynchronous = opt.nGPU == world_size() == 1, view(opt, WorkerOptions).asynchronous
    if device.type == "mps" and asynchronous and alone:
        if opt.device != "auto":
            raise UsageError("asynchronous workers are threads, which MPS does not allow: use --device cpu")
        return torch.device("cpu")
    if opt.device == "auto" and alone and opt.sampling != "replay" and _is_small(bundle):
        return torch.device("cpu")
    if device.type == "cpu" or device.index is not None or not number:
        return device
    if number < (found := torch.accelerator.device_count()):
        return torch.device(device.type, number)
    if opt.device == "auto" and asynchronous:
        return torch.device("cpu")
    raise UsageError(f"this machine has {found} GPUs for at least {number + 1} processes: start fewer, or --device cpu")


def device_reason(opt: Options, device: torch.device) -> str:
    """Why `device_for` has given it."""
    if opt.device != "auto":
        return "as --device says"
    if device.type != "cpu":
        return "since torch finds it"
    if (found := choose_device("auto")).type == "cpu":
        return "since torch finds no GPU"
    if found.type == "mps" and view(opt, WorkerOptions).asynchronous:
        return "since MPS does not allow the workers' threads"
    return f"since networks this small act sooner there; --device {found.type} takes the GPU"


def _is_small(bundle: nn.Module) -> bool:
    """Then a step of acting costs less on the CPU than the copies to a GPU and back. One that is there stays there."""
    weights = list(bundle.parameters())
    if any(nn.parameter.is_lazy(weight) or not weight.is_cpu or weight.ndim > 2 for weight in weights):
        return False
    return sum(weight.numel() for weight in weights) < SMALL


def missing_for_compile(device: torch.device) -> str | None:
    """What this machine lacks in order to compile for the device."""
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        return "Python's C headers"
    if device.type == "cuda":
        compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang") or shutil.which("cl")
        works = find_spec("triton") and compiler and torch.cuda.get_device_capability(device) >= (7, 0)
        return None if works else "Triton, a C compiler and a Volta or newer GPU"
    usual = {"win32": "cl", "darwin": "clang++"}.get(sys.platform, "g++")
    return None if shutil.which(os.environ.get("CXX", usual)) else f"a C++ compiler ({usual}, or the one in CXX)"

"""Chooses the device of each rank."""

import os
import re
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
        return torch.device("cpu") if available is None or _doubt_about(available) else available
    try:
        device = torch.device(name)
    except RuntimeError:
        raise UsageError(f"unknown --device {name!r}: use auto, cpu, cuda, cuda:N or mps") from None
    found = available and device.type == available.type and (device.index or 0) < torch.accelerator.device_count()
    if device.type != "cpu" and not found:
        raise UsageError(f"--device {name}: torch finds no such device on this machine")
    if device.type == "cuda" and (lack := _missing_kernels(device)):
        raise UsageError(f"--device {name}: {lack}. Install a build of torch for that card, or use --device cpu")
    return device


def _missing_kernels(device: torch.device) -> str | None:
    """Machine code runs on later cards of its generation, and PTX on all later ones."""
    card = torch.cuda.get_device_capability(device)
    built = re.findall(r"\b(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    for kind, major, minor in built:
        if (int(major), int(minor)) <= card and (kind == "compute" or int(major) == card[0]):
            return None
    if not built:  # ROCm names its targets otherwise
        return None
    return f"this build of torch has no kernels for the {torch.cuda.get_device_name(device)}"


def _doubt_about(device: torch.device) -> str | None:
    """Why `auto` passes it over. MPS has given wrong results without an error in several recent versions of torch."""
    if device.type == "cuda":
        return _missing_kernels(device)
    return f"Moyo is untested on {device.type}; --device {device.type} takes it"


def device_for(opt: Options, bundle: nn.Module) -> torch.device:
    """Each process on a machine has a GPU of its own. Asynchronous workers beyond the GPUs take the CPU."""
    device, number = choose_device(opt.device), local_rank()
    alone, asynchronous = opt.nGPU == world_size() == 1, view(opt, WorkerOptions).asynchronous
    if device.type == "mps" and asynchronous and alone:
        raise UsageError("asynchronous workers are threads, which MPS does not allow: use --device cpu")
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
    if (found := torch.accelerator.current_accelerator(check_available=True)) is None:
        return "since torch finds no GPU"
    if doubt := _doubt_about(found):
        return f"since {doubt}"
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

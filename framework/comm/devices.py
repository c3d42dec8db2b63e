"""Chooses the device of each rank."""

import torch

from framework.comm.ranks import local_rank
from framework.config.experience import WorkerOptions
from framework.config.options import Options, view
from framework.errors import UsageError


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


def device_for(opt: Options) -> torch.device:
    """Each process on a machine has a GPU of its own. Asynchronous workers beyond the GPUs take the CPU."""
    device, number = choose_device(opt.device), local_rank()
    if device.type == "cpu" or device.index is not None or not number:
        return device
    if number < (found := torch.accelerator.device_count()):
        return torch.device(device.type, number)
    if opt.device == "auto" and view(opt, WorkerOptions).asynchronous:
        return torch.device("cpu")
    raise UsageError(f"this machine has {found} GPUs for at least {number + 1} processes: start fewer, or --device cpu")

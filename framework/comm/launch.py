"""`--nGPU N`: this process is rank 0, and runs its own command again for each other rank."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import torch

from forward_models.processes import usable_cores
from framework.comm.ranks import FIRST_FOLDER, STORE
from framework.config.experience import WorkerOptions
from framework.config.options import Options, view
from framework.errors import Interrupted, RankFailed, UsageError

PARENT = "MOYO_PARENT"


class Command(NamedTuple):
    words: list[str]
    folder: str | None


def refuse_missing_devices(opt: Options, device: torch.device) -> None:
    found = 0 if device.type == "cpu" else torch.accelerator.device_count()
    if device.index is not None:
        raise UsageError(f"--nGPU {opt.nGPU} takes the first devices, not {device}: choose with CUDA_VISIBLE_DEVICES")
    cpu_will_do = opt.device == "cpu" or (opt.device == "auto" and view(opt, WorkerOptions).asynchronous)
    if found < opt.nGPU and not cpu_will_do:
        raise UsageError(f"--nGPU {opt.nGPU}, but this machine has {found} GPUs; for CPU processes, add --device cpu")


def command_for(opt: Options, earlier_runs: int) -> Command:
    script = [sys.executable, *sys.orig_argv[1:]]
    if opt.command_line and opt.command_line != script:  # `moyo train`
        return Command(opt.command_line, None)
    if "ipykernel" in sys.modules or hasattr(sys, "ps1") or sys.argv[0] in ("", "-"):
        raise UsageError(
            "--nGPU runs the script again for each process, which a notebook or a prompt cannot do: "
            f"put the code in a file and run `python FILE --nGPU {opt.nGPU}`, or leave nGPU at 1"
        )
    if earlier_runs:
        raise UsageError("--nGPU runs the script again, and would repeat its earlier run: give all its runs one nGPU")
    path = getattr(sys.modules["__main__"], "__file__", None)  # absolute, in case the script has changed folder
    return Command([path if path and word == sys.argv[0] else word for word in script], FIRST_FOLDER)


def threads_for(processes: int) -> int:
    return int(os.environ.get("OMP_NUM_THREADS", 0)) or max(usable_cores() // processes, 1)


def loopback_interface() -> str:
    """By the name that gloo knows. On Windows, `socket.if_nameindex` gives another."""
    interfaces = psutil.net_if_addrs()
    return next(name for name in interfaces if any(each.address == "127.0.0.1" for each in interfaces[name]))


@contextmanager
def on_loopback() -> Iterator[None]:
    """torch takes the interface from the environment alone. The children inherit it, and ours is restored."""
    before = {name: os.environ.get(name) for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")}
    os.environ.update(dict.fromkeys(before, loopback_interface()))
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})


class FailsAtExit:
    """An exit handler can set the status only by skipping the other handlers, so this waits for the very end."""

    def __del__(self, leave: Any = os._exit) -> None:
        leave(1)


class Children:
    """Ranks 1 and up. They meet us through a file in a private folder, and listen on loopback only."""

    def __init__(self, command: Command, size: int) -> None:
        self.size, self.store = size, str(Path(tempfile.mkdtemp(prefix="moyo-"), "store"))
        shared = {STORE: self.store, PARENT: os.getpid(), "WORLD_SIZE": size, "OMP_NUM_THREADS": threads_for(size)}
        self._processes = {}
        for rank in range(1, size):
            ours = {name: str(value) for name, value in {**shared, "RANK": rank, "LOCAL_RANK": rank}.items()}
            self._processes[rank] = subprocess.Popen(
                command.words, cwd=command.folder, env=os.environ | ours, stdin=subprocess.DEVNULL
            )

    def death(self) -> str | None:
        """How one of them ended, if any has. One that was killed comes first: the others only follow it."""
        ended = [(code, rank) for rank, process in self._processes.items() if (code := process.poll()) is not None]
        if not ended:
            return None
        code, rank = min(ended, key=lambda end: (not end[0], end))
        return f"rank {rank} " + (f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}")

    def send_signal(self, number: int) -> None:
        """On Windows that would end them unsaved, and the console has told them already."""
        for process in self._processes.values() if sys.platform != "win32" else ():
            process.send_signal(number)

    def failed(self) -> bool:
        return any(process.poll() for process in self._processes.values())

    def end(self, seconds: float | None) -> None:
        """Wait for them, at most so long."""
        deadline = None if seconds is None else time.monotonic() + seconds
        try:
            for process in self._processes.values():
                with suppress(subprocess.TimeoutExpired):
                    process.wait(deadline and max(deadline - time.monotonic(), 0))
        finally:
            for process in self._processes.values():
                process.kill()
                process.wait()
            shutil.rmtree(Path(self.store).parent, ignore_errors=True)


def outlive(pid: int) -> None:
    with suppress(psutil.Error):  # not getppid, which on Windows never changes
        process = psutil.Process(pid)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)


def follow_parent() -> None:
    """In a child: never outlive rank 0, and leave it to report what ended the job."""

    def watch() -> None:
        outlive(int(os.environ[PARENT]))
        with suppress(OSError):
            Path(os.environ[STORE]).unlink(missing_ok=True)
            Path(os.environ[STORE]).parent.rmdir()
        os._exit(1)

    def report(kind: type[BaseException], *details: Any, usual: Any = sys.excepthook) -> None:
        if not issubclass(kind, Interrupted | RankFailed):
            usual(kind, *details)

    threading.Thread(target=watch, daemon=True).start()
    sys.excepthook = report

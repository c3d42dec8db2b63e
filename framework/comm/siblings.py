"""Independent runs of one command, as many at once as the cores or the GPUs allow."""

import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import IO

import torch

from forward_models.processes import usable_cores
from framework.comm.launch import Command, outlive, threads_for

PARENT = "MOYO_SEEDS_PARENT"
MISTAKE = 2  # the exit status
NEW_GROUP = 0x200  # CREATE_NEW_PROCESS_GROUP of Windows, which has no sessions


def slots(device: torch.device, ranks: int, runs: int) -> list[dict[str, str]]:
    """The environment variables of each run that can go on at once."""
    if device.type == "cuda" and device.index is None:
        cards = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
        cards = cards if any(cards) else list(map(str, range(torch.cuda.device_count())))
        starts = range(0, max(len(cards) - ranks, 0) + 1, ranks)
        found = [{"CUDA_VISIBLE_DEVICES": ",".join(cards[start : start + ranks])} for start in starts][:runs]
    else:
        room = usable_cores() // (ranks * int(os.environ.get("OMP_NUM_THREADS", 0) or 1))
        found = [dict[str, str]()] * (max(min(room, runs), 1) if device.type == "cpu" else 1)
    return [slot | {"OMP_NUM_THREADS": str(threads_for(len(found) * ranks))} for slot in found]


def environment(variables: Mapping[str, str]) -> dict[str, str]:
    return {**os.environ, "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8", **variables}


def start(command: Command, variables: Mapping[str, str], output: int | IO[bytes]) -> subprocess.Popen[str]:
    """In a session of its own: Ctrl-C from both the terminal and us would be a second one."""
    return subprocess.Popen(
        command.words,
        cwd=command.folder,
        env=environment({PARENT: str(os.getpid()), **variables}),
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
        creationflags=NEW_GROUP if sys.platform == "win32" else 0,
    )


def run_all(
    command: Command, runs: Mapping[str, dict[str, str]], places: list[dict[str, str]], asked_to_stop: Callable[[], int]
) -> dict[str, int]:
    """`runs` has the variables of each, by the name that heads its lines. Returns the exit status of those that ran."""
    free: queue.SimpleQueue[dict[str, str]] = queue.SimpleQueue()
    processes: dict[str, subprocess.Popen[str]] = {}
    over = threading.Event()
    for place in places:
        free.put(place)

    def run(name: str) -> None:
        if over.is_set() or asked_to_stop():
            return
        place = free.get()
        try:
            with start(command, place | runs[name], subprocess.PIPE) as processes[name]:
                for line in processes[name].stdout or ():
                    with suppress(OSError):  # after SIGHUP there is no terminal
                        print(f"{name} | {line}", end="", flush=True)
        finally:
            free.put(place)

    with ThreadPoolExecutor(len(places)) as pool:
        try:
            futures, told = [pool.submit(run, name) for name in runs], set[str]()
            while wait(futures, 0.2).not_done:
                for name in set(processes) - told if asked_to_stop() else ():
                    ask_to_stop(processes[name])
                    told.add(name)
        finally:
            over.set()
            for process in list(processes.values()):
                process.kill()
    for future in futures:
        future.result()
    return {name: process.returncode for name, process in processes.items()}


def ask_to_stop(process: subprocess.Popen[str]) -> None:
    """On Windows, SIGTERM would end it at once and unsaved. Ctrl-Break is the one signal that a group can be sent."""
    process.send_signal(getattr(signal, "CTRL_BREAK_EVENT", signal.SIGTERM))


def follow_parent() -> None:
    """In such a run: a parent that is killed takes it along, so that the whole can be resumed."""

    def watch(pid: int) -> None:
        outlive(pid)
        os._exit(1)

    if pid := os.environ.pop(PARENT, None):
        threading.Thread(target=watch, args=[int(pid)], daemon=True).start()

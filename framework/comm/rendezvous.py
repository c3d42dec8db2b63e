"""Connects the processes of a job, whoever started them, and tells each why another has gone."""

import atexit
import os
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import torch
import torch.distributed as dist

from framework.comm import launch
from framework.comm.group import Group, uses_nccl
from framework.comm.ranks import STORE, launched_by_rank_0, own_rank, world_size
from framework.config.options import Options
from framework.errors import RankFailed, UsageError

RENDEZVOUS_SECONDS = 1800  # as long as torch waits in a collective call
GRACE_SECONDS = 5  # for the other ranks to end by themselves after a failure


class Job:
    """There is one a process. It connects on first use, so that rank 0 meets most mistakes before it starts others."""

    def __init__(self) -> None:
        self.runs, self._rank, self._size = 0, 0, 1
        self._children: launch.Children | None = None
        self._command: launch.Command | None = None
        self._root_store: Any = None
        self._store: Any = None
        self._gloo: Any = None
        self._own_default = self._failed = False

    @contextmanager
    def run(self, opt: Options, device: torch.device) -> Iterator[Group]:
        """The group of one training run."""
        self._find_place(opt, device)
        self.runs += 1
        if self._size == 1:
            yield Group()
            return
        threads, self._device, self._failed = torch.get_num_threads(), device, False
        if self._command:
            torch.set_num_threads(min(threads, launch.threads_for(self._size)))
        try:
            with launch.on_loopback() if self._command else nullcontext():
                yield Group(self._rank, self._size, self)
        except BaseException as error:
            self._failed = True
            if self._store is not None and not isinstance(error, RankFailed):
                with suppress(RuntimeError):  # the store may have gone with its machine
                    self._store.compare_set("failure", "", f"rank {self._rank} failed: {type(error).__name__}: {error}")
            self._disconnect()  # which wakes the ranks that wait for this one
            raise
        finally:
            torch.set_num_threads(threads)

    def _find_place(self, opt: Options, device: torch.device) -> None:
        if self._children:
            if opt.nGPU != self._size:
                raise UsageError(f"this script already runs in {self._size} processes: give all its runs one nGPU")
            return
        self._command = None
        if dist.is_initialized():
            self._rank, self._size = dist.get_rank(), dist.get_world_size()
        elif world_size() > 1 or opt.nGPU == 1:
            self._rank, self._size = own_rank(), world_size()
        else:
            launch.refuse_missing_devices(opt, device)
            self._rank, self._size, self._command = 0, opt.nGPU, launch.command_for(opt, self.runs)

    def use(self, operation: Callable[[Any], Any]) -> None:
        if self._failed:  # a thread that the run left behind
            raise RankFailed("the run has ended")
        if self._gloo is None:
            self._connect()
        try:
            operation(self._gloo)
            return
        except RuntimeError as error:
            cause = str(error)  # not the error: its frames hold the process group, and would keep the sockets open
        raise RankFailed(self._explanation() or f"rank {self._rank} lost contact with another: {cause}")

    def _explanation(self) -> str | None:
        with suppress(RuntimeError):
            if self._store is not None and self._store.check(["failure"]):
                return self._store.get("failure").decode()
        deadline = time.monotonic() + 1  # a socket closes a moment before its process can be seen to have ended
        while self._children and not self._children.death() and time.monotonic() < deadline:
            time.sleep(0.02)
        return self._children.death() if self._children else None

    def _connect(self) -> None:
        atexit.unregister(self._end_at_exit)
        atexit.register(self._end_at_exit)
        if self._device.type == "cuda" and self._device.index is not None:
            torch.cuda.set_device(self._device)
        if not dist.is_initialized():
            self._root_store = self._root_store or self._open_store()
            self._store = dist.PrefixStore(self._handshake(self._root_store), self._root_store)
            backend = "cpu:gloo,cuda:nccl" if uses_nccl(self._device) else "gloo"
            hook = sys.excepthook  # torch would wrap it anew at every connection
            dist.init_process_group(backend, store=self._store, rank=self._rank, world_size=self._size)
            sys.excepthook = hook
            self._own_default = True
        self._gloo = dist.new_group(backend="gloo")  # apart from the calls that the user's tables make

    def _open_store(self) -> Any:
        if self._command:
            self._children = launch.Children(self._command, self._size)
            if uses_nccl(self._device):
                threading.Thread(target=self._abort_at_a_death, args=(self._children,), daemon=True).start()
            return dist.FileStore(self._children.store, -1)
        if launched_by_rank_0():
            launch.follow_parent()
            return dist.FileStore(os.environ[STORE], -1)
        return next(dist.rendezvous("env://"))[0]

    def _handshake(self, store: Any) -> str:
        """Agree on a fresh prefix: after a restart, torchrun's store may still hold the dead processes' addresses."""
        name, deadline = uuid.uuid4().hex, time.monotonic() + RENDEZVOUS_SECONDS

        def pause() -> None:
            if self._children and (death := self._children.death()):
                raise RankFailed(f"{death} before it joined the run")
            if time.monotonic() > deadline:
                raise RankFailed(f"not all of the {self._size} ranks joined the run within {RENDEZVOUS_SECONDS} s")
            time.sleep(0.02)

        if self._rank:
            store.set(f"moyo/hello/{self._rank}", name)
            while not store.check([f"moyo/welcome/{name}"]):
                pause()
            prefix = store.get(f"moyo/welcome/{name}").decode()
            store.set(f"{prefix}/arrived/{self._rank}", "yes")
            return prefix
        for rank in range(1, self._size):
            greeted = None
            while not store.check([f"{name}/arrived/{rank}"]):
                if store.check([f"moyo/hello/{rank}"]) and (caller := store.get(f"moyo/hello/{rank}")) != greeted:
                    store.set(f"moyo/welcome/{caller.decode()}", name)
                    greeted = caller
                pause()
        return name

    def _abort_at_a_death(self, children: launch.Children) -> None:
        """Or this process would wait for its GPU, and that for the dead rank, until NCCL's timeout."""
        while self._children is children and not children.death():
            time.sleep(0.5)
        if children.failed() and self._store is not None and dist.group.WORLD is not None:
            dist.group.WORLD.abort()

    def forward(self, signal: int) -> None:
        if self._children:
            self._children.send_signal(signal)

    def _disconnect(self) -> None:
        self._store = None
        if dist.is_initialized() and self._gloo is not None:
            dist.destroy_process_group(self._gloo)
        self._gloo = None  # the last reference, so its sockets close
        if self._own_default and dist.group.WORLD is not None:
            if self._failed:
                dist.group.WORLD.abort()  # a graceful end would wait for NCCL calls that cannot finish
            dist.destroy_process_group()
        self._own_default = False

    def end(self) -> None:
        """Close the connection, and see off the processes that we started."""
        self._disconnect()
        children, self._children, self._root_store = self._children, None, None
        if children:
            children.end(GRACE_SECONDS if self._failed else None)
            if children.failed() and not self._failed:
                raise RankFailed(f"{children.death()} after the run had ended")

    def _end_at_exit(self) -> None:
        try:
            self.end()
        except RankFailed as error:
            print(f"moyo: error: {error}", file=sys.stderr)
            vars(sys)["moyo_failure"] = launch.FailsAtExit()  # sys is the last module to be torn down


JOB = Job()

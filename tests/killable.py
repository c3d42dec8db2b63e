"""Real processes that meet a signal at a chosen point of a run.

They are forked from a server that has imported torch, which saves seconds on each.
"""

import multiprocessing
import os
import random
import resource
import signal
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from framework.cli import main
from framework.io import checkpoints
from framework.tasks import jobs
from tests.helpers import lines

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["tests.killable", "forward_models.go", "torch._dynamo", "pytest"])


class Meddler:
    """A table that has a state, draws on every generator and changes an option, all of which a resume must restore."""

    def __init__(self):
        self.total = 0.0
        random.seed(0)
        np.random.seed(0)

    def onStart(self, state):
        self.total = torch.rand(()).item()
        state.agent.set_lr(0.004)
        state.log("started", 1)

    def onSample(self, state):
        self.total += random.random() + np.random.random() + torch.rand(()).item()
        state.log("meddled", self.total)

    def onEndEpoch(self, state):
        state.opt.max_grad_norm = 0.1 / state.epoch

    def state_dict(self):
        return {"total": self.total}

    def load_state_dict(self, saved):
        self.total = saved["total"]


def _command(folder, words, point, nth, number, prepare):
    calls = []

    def reach(name):
        calls.append(name)
        if name == point and calls.count(name) == nth:
            os.kill(os.getpid(), number)

    def save_file(tensors, path, metadata, real=safetensors.torch.save_file):
        Path(path).write_bytes(b"half")
        reach("saving")
        real(tensors, path, metadata)

    def train(opt, *tables, real=jobs.train):
        hooks = ("onStart", "onStartEpoch", "onUpdate", "onForward", "checkpoint_filename", "onEndEpoch", "onEnd")
        return real(opt, *tables, Meddler(), {name: lambda *_, name=name: reach(name) for name in hooks})

    os.chdir(folder)
    torch.set_num_threads(1)
    safetensors.torch.save_file, jobs.train = save_file, train
    if prepare:
        prepare()
    with open("output.txt", "w", buffering=1) as file, redirect_stdout(file), redirect_stderr(file):
        sys.exit(main(words))


def start(*words, at=(None, 0, 0), prepare=None):
    """`at` is a callback's name or "saving", which call of it, and the signal."""
    process = CONTEXT.Process(target=_command, args=(os.getcwd(), list(map(str, words)), *at, prepare))
    process.start()
    return process


def moyo(*words, **more):
    """The exit status, and what the command printed."""
    process = start(*words, **more)
    process.join()
    return process.exitcode, Path("output.txt").read_text()


def limit_files(size):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def outcome(folder):
    """All that a run leaves, times aside, in a form that compares bit for bit."""
    files = {path.name: safetensors.torch.load_file(path) for path in Path(folder).glob("*.safetensors")}
    bits = {(name, key): value.numpy().tobytes() for name, file in files.items() for key, value in file.items()}
    rest = checkpoints.load(Path(folder, "last.safetensors"), "training")["training"]
    return bits, [{**line, "seconds": 0} for line in lines(folder)], rest["tables"], rest["schedule"]

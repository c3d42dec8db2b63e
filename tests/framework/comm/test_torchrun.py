import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.helpers import ENV, lines

pytestmark = pytest.mark.slow


@pytest.fixture
def torchrun():
    started = []

    def start(*words):
        with open(f"node-{len(started)}.txt", "w") as log:
            command = [sys.executable, "-m", "torch.distributed.run", *map(str, words)]
            started.append(psutil.Popen(command, env=os.environ | ENV, stdout=log, stderr=subprocess.STDOUT))
        return started[-1]

    yield start
    for node in started:
        kill(node)


def kill(node):
    with suppress(psutil.NoSuchProcess):
        for process in [node, *node.children()]:
            process.kill()
    node.wait()


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for_an_epoch(node):
    while not list(Path().glob("runs/*/last.safetensors")):
        assert node.poll() is None, Path("node-0.txt").read_text()
        time.sleep(0.05)


def assert_it_carried_on(node):
    assert node.wait() == 0, Path("node-0.txt").read_text()
    (folder,) = Path("runs").iterdir()
    assert [line["epoch"] for line in lines(folder)] == list(range(1, 41))
    assert "Resuming" in Path("node-0.txt").read_text()


def test_a_worker_that_dies_is_restarted_and_the_job_resumes(torchrun, port, go_flags):
    meeting = ["--master-addr", "127.0.0.1", "--master-port", port, "--nproc-per-node", 2, "--max-restarts", 2]
    node = torchrun(*meeting, "-m", "framework.run", *go_flags, "--maxepoch", 40)
    wait_for_an_epoch(node)
    node.children()[1].kill()
    assert_it_carried_on(node)


@pytest.mark.parametrize("nodes", ["2", "1:2"])
def test_two_nodes_train_go_and_survive_the_loss_of_one(torchrun, go_flags, nodes, monkeypatch):
    if nodes == "2":  # or the first torchrun would never tell a new node its address
        monkeypatch.setenv("TORCH_DISABLE_SHARE_RDZV_TCP_STORE", "1")

    def start():
        settings = "store_type=file,keep_alive_interval=1,last_call_timeout=15"
        meeting = ["--rdzv-backend", "c10d", "--rdzv-endpoint", Path("meeting").absolute(), "--rdzv-conf", settings]
        place = ["--local-addr", "127.0.0.1", "--nnodes", nodes, "--max-restarts", 3]
        return torchrun(*meeting, *place, "-m", "framework.run", *go_flags, "--maxepoch", 40)

    first, second = start(), start()
    wait_for_an_epoch(first)
    kill(second)
    if nodes == "2":  # the job needs a replacement
        start()
    assert_it_carried_on(first)
    assert ("saved by 2 processes and goes on in 1" in Path("node-0.txt").read_text()) == (nodes == "1:2")

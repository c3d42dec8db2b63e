import os
import signal
import subprocess
import sys
from unittest.mock import Mock

import pytest

from framework.cli import main
from tests.helpers import ENV


@pytest.mark.skipif(sys.platform == "win32", reason="needs poll")
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_command_whose_reader_has_gone_ends_quietly(unbuffered):
    reading, writing = os.pipe()
    os.close(reading)
    env = os.environ | ENV | {"PYTHONUNBUFFERED": unbuffered}
    with open(writing, "wb") as pipe:
        done = subprocess.run([sys.executable, "-m", "framework", "-h"], stdout=pipe, stderr=subprocess.PIPE, env=env)
    assert (done.returncode, done.stderr) == (128 + signal.SIGPIPE if unbuffered else 0, b"")


def test_any_other_broken_pipe_keeps_its_traceback(monkeypatch):
    monkeypatch.setattr("framework.cli.info.run", Mock(side_effect=BrokenPipeError))
    with pytest.raises(BrokenPipeError):
        main(["info", "run"])

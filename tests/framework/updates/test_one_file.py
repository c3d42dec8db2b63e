from pathlib import Path

from tests.helpers import python

MINE = """
from dataclasses import dataclass

from framework.config.defaults import Data
from framework.config.flags import flag
from framework.updates.algorithms.q_learning import QLearning, QOptions


@dataclass
class ShrunkOptions(QOptions):
    shrink: float = flag(0.5, "the factor on rewards")


class Shrunk(QLearning):
    name = "shrunk"
    data = Data.ENVIRONMENT
    options = ShrunkOptions
    defaults = {**QLearning.defaults, "total_steps": 32, "warmup": 8, "episodes": 1}

    def update(self, sample):
        return {**super().update(sample | {"r": self.opt.shrink * sample["r"]}), "shrink": self.opt.shrink}
"""
# The file is found as if it stood beside the others.
RUN = """
import pkgutil, sys
usual = pkgutil.iter_modules
pkgutil.iter_modules = lambda folders: usual(folders.append("more") or folders)
import framework.updates
pkgutil.iter_modules = usual
from framework.cli import main
main("train --env CartPole-v1 --optim shrunk --shrink 0.25".split())
main("train --minari a-v0 --optim shrunk".split())
"""


def test_a_new_algorithm_is_one_file():
    Path("more").mkdir()
    Path("more/shrunk.py").write_text(MINE)
    done = python("-c", RUN)
    assert "epoch 1  32 samples" in done.stdout and "shrink 0.25" in done.stdout, done.stderr
    assert done.stderr.endswith("sac, supervised, td3, not shrunk\n")

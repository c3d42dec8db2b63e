"""No command replaces a file that a user may want."""

import os
from pathlib import Path

import pytest

from forward_models import IndexedDataset
from framework.cli import main
from framework.io.outputs import replacing
from tests.go_reference import index_go, random_game, to_sgf
from tests.toy_envs import Counting, run

COMMANDS = [
    "evaluate run --env tests.toy_envs:Counting --csv out.csv",
    "export run --onnx out.onnx",
    "plot run --out out.svg",
    "review {go} game.sgf --simulations 0 --out out.html",
    "review {go} game.sgf --simulations 0 --out out.sgf",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_only_unchanged_output_is_replaced_unasked(command, go_run, capsys):
    run(Counting, "ppo", out="run")
    Path("game.sgf").write_text("(;SZ[7];B[cc];W[dd])")
    words = command.format(go=go_run).split()
    assert [main(words), main(words)] == [0, 0]
    path = Path(words[-1])
    path.write_bytes(edited := path.read_bytes() + b"my note")
    assert (main(words), path.read_bytes()) == (2, edited)
    assert "--replace" in capsys.readouterr().err
    assert main([*words, "--replace"]) == 0
    assert path.read_bytes() != edited


@pytest.mark.parametrize("command", COMMANDS[:2])
def test_a_checkpoint_is_never_replaced(command):
    run(Counting, "ppo", out="run")
    before = Path("run/best.safetensors").read_bytes()
    assert main([*command.split()[:-1], "run/best.safetensors", "--replace"]) == 2
    assert Path("run/best.safetensors").read_bytes() == before


def test_two_writers_do_not_share_a_file():
    with replacing("out.csv", "--csv", False) as first, replacing("out.csv", "--csv", False) as second:
        first.write_text("first")
        second.write_text("second")
    assert (os.listdir(), Path("out.csv").read_text()) == (["out.csv"], "first")


class Killed(BaseException):
    pass


@pytest.mark.parametrize("renames", range(4))
def test_a_kill_between_the_renames_of_index_leaves_a_matching_pair(renames, monkeypatch):
    for name, count in (("old.sgf", 6), ("new.sgf", 20)):
        Path(name).write_text("".join(to_sgf(7, *random_game(seed, 7, 9), "") for seed in range(count)))
    index_go(["old.sgf"], "games", "data", size=7, test_fraction=0.5)
    rename, done = Path.replace, []

    def until_killed(path, target):
        if len(done) == renames:
            patch.setattr(Path, "unlink", lambda *_, **__: None)
            raise Killed
        done.append(rename(path, target))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", until_killed)
        with pytest.raises(Killed):
            index_go(["new.sgf"], "games", "data", size=7, test_fraction=0.5, replace=True)
    assert len(IndexedDataset(["games_train", "games_test"], "data")) == (20 if renames == 3 else 6)
    assert index_go(["new.sgf"], "games", "data").games == 20
    assert not list(Path("data").glob("*.next"))

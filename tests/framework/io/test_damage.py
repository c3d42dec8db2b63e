"""Damaged files are refused by name, or cost only what they held."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from forward_models import ForwardModelError, IndexedDataset
from framework import UsageError
from framework.cli import main
from framework.io import checkpoints
from framework.io.run_folder import read_metrics
from tests.helpers import run_signs
from tests.killable import limit_files, moyo
from tests.toy_envs import Counting, run


def flipped(path, places):
    whole = Path(path).read_bytes()
    for place in places:
        Path(path).write_bytes(whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :])
        yield place


def test_a_flipped_bit_anywhere_in_a_checkpoint_is_refused():
    checkpoints.save(Path("c"), {"training": {"epoch": 5, "w": torch.ones(2)}, "other": [np.arange(2), 0.5]})
    for _ in flipped("c", range(Path("c").stat().st_size)):
        with pytest.raises(UsageError, match=r"^c (is|has) "):
            checkpoints.load("c", "training")


def test_a_flipped_bit_in_a_data_set_is_refused_or_harmless():
    records = [{"s": np.full((n % 3, 2), n), "a": n, "note": "x" * n} for n in range(9)]
    IndexedDataset.write("d", records, ".")
    refusals = []
    for _ in flipped("d.h5", np.random.default_rng(0).choice(Path("d.h5").stat().st_size, 300).tolist()):
        try:
            np.testing.assert_equal(list(IndexedDataset(["d"], ".")), records)
        except ForwardModelError as error:
            refusals.append(str(error))
    assert refusals
    assert all("d.h5" in text for text in refusals)


@pytest.mark.parametrize("maxepoch", [2, 3])
@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_bytes(b"x")])
def test_a_lost_best_checkpoint_is_chosen_anew(capsys, lose, maxepoch):
    run_signs(out="run")
    lose(Path("run/best.safetensors"))
    state = run_signs(out="run", resume=True, maxepoch=maxepoch)
    assert "best checkpoint is lost" in capsys.readouterr().out
    assert list(checkpoints.load(state.saved_filename, "score")["score"].values()) == [state.best]


def test_a_bad_byte_costs_only_its_line_of_the_metrics(capsys):
    run_signs(out="run")
    path = Path("run/metrics.jsonl")
    damaged = path.read_bytes().replace(b"epoch", b"ep\xffch", 1)
    path.write_bytes(damaged)
    run_signs(out="run", resume=True, maxepoch=3)
    assert path.read_bytes().startswith(damaged)
    assert [found and found["epoch"] for _, found in read_metrics(Path("run"))] == [None, 2, 3]
    assert main(["plot", "run", "--out", "plot.png"]) == 0
    assert "damaged at line 1" in capsys.readouterr().err


@pytest.mark.parametrize(
    "command",
    [
        "evaluate run --env tests.toy_envs:Counting --episodes 500 --csv old.csv",
        "export run --onnx old.onnx",
        "review {go} game.sgf --out old.html",
        "plot run --out old.png",
    ],
)
@pytest.mark.long
def test_a_failed_write_is_named_and_keeps_the_old_file(command, go_run):
    run(Counting, "ppo", out="run", hidden_sizes=(64, 64))
    Path("game.sgf").write_text("(;SZ[7];B[cc];W[dd])")
    words = command.format(go=go_run).split()
    Path(words[-1]).write_text("old")
    status, output = moyo(*words, "--replace", prepare=partial(limit_files, 4000))
    assert (status, f"cannot write {words[-1]}" in output, "Traceback" in output) == (1, True, False), output
    assert [path.read_text() for path in Path().glob("*old*")] == ["old"]

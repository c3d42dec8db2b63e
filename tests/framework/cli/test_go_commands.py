import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import framework as rl
from forward_models import IndexedDataset
from framework.cli import main
from tests.helpers import as_json, lines, python, same_weights


def test_index_train_evaluate(games_dir, capsys, monkeypatch):
    Path("notes.txt").write_text("no game here")
    sources = [games_dir / "all.sgf"] * 2 + ["notes.txt"]
    report = as_json(capsys, "index", *sources, "--datasource", "mine", "--board_size", 7, "--test_fraction", 0.3)
    assert report.pop("train") + report.pop("test") == 30
    assert report == {
        "games": 30,
        "moves": 900,
        "added": 30,
        "duplicates": 30,
        "skipped": {"not a supported format": 1},
    }
    flags = "--datasource mine --blocks 1 --total_steps 128 --nstep 2 --userank --with_passes --progress"
    flags += " --no-with_value --no-all_ranks"
    run = as_json(capsys, "train", *flags.split())
    folder, expected = Path(run["out"]).absolute(), lines(run["out"])[0]["test"]
    assert list(expected) == ["policy", "1pi@1", "1pi@5", "2pi@1", "2pi@5"]
    monkeypatch.chdir(folder)
    assert as_json(capsys, "evaluate", "best.safetensors") == pytest.approx(expected)
    assert as_json(capsys, "train", "--skip_training", "--out", ".") == pytest.approx(expected)
    other = as_json(capsys, "evaluate", ".", "--datasource", "toy", "--dataset_dir", games_dir)
    assert other == pytest.approx(expected)
    assert rl.load_agent(".").predict(np.zeros((48, 7, 7))) in range(50)


def test_a_go_run_resumes_exactly_and_starts_another(go_flags, capsys):
    flags = ["train", *go_flags, "--schedule", "constant"]
    assert main([*flags, "--out", "whole"]) == main([*flags, "--out", "cut", "--maxepoch", "1"]) == 0
    assert main(["train", "--resume", "--out", "cut", "--maxepoch", "2", "--device", "cpu"]) == 0
    assert same_weights(*(rl.load_agent(f"{run}/last.safetensors").bundle for run in ("whole", "cut")))
    assert main([*flags, "--init_from", "whole/best.safetensors"]) == 0
    assert "policy; fresh: none" in capsys.readouterr().out
    assert main([*flags, "--init_from", "whole/best.safetensors", "--channels", "4"]) == 2


def test_a_users_network_and_planes(go_flags, capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my_go.py").write_text(
        "from torch import nn\n"
        "def net(opt): return nn.Sequential(nn.Conv2d(opt.num_planes, opt.nstep, 3, padding=1), nn.Flatten())\n"
        "def planes(position): return [position.stones, position.ko]\n"
    )
    assert main(["train", *go_flags, "--model_name", "my_go:net", "--feature_type", "my_go:planes", "--out", "r"]) == 0
    advice = shlex.split(capsys.readouterr().out.splitlines()[-1])
    result = as_json(capsys, *advice[advice.index("evaluate") :])
    assert result["policy"] == pytest.approx(min(line["test"]["policy"] for line in lines("r")))
    assert main(["evaluate", "r"]) == main(["evaluate", "r", "--model_name", "my_go:net"]) == 2
    errors = capsys.readouterr().err
    assert "--model_name my_go:net" in errors
    assert "--feature_type my_go:planes" in errors


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("trian", "did you mean train"),
        ("train --datasource absent", "moyo index"),
        ("train --model_name absent:net", "no module 'absent'"),
        ("train --feature_type fancy", "extended"),
        ("train --board_size 9", "board size 19"),
        ("train --optimizer adamm", "did you mean adam"),
        ("train --momentum 0.9", "ignores --momentum"),
        ("index .", "--datasource"),
        ("index . --datasource x --test_fraction 2", "less than or equal to 1"),
        ("index . --datasource x --min_rank strong", "not a rank"),
        ("evaluate absent", "no checkpoint"),
    ],
)
def test_a_mistake_exits_2_with_a_message(words, message, capsys):
    assert main(words.split()) == 2
    assert message in capsys.readouterr().err
    assert not Path("runs").exists()


def test_filters(capsys):
    games = {
        "kyu": "BR[1k]WR[9d];B[aa];W[bb]",
        "dan": "BR[5d]WR[6d]HA[nine];B[aa];W[cc];B[dd]",
        "pro": "BR[1p]WR[Meijin]KM[];B[aa];W[dd]",
        "placed": "BR[7d]WR[9d]AB[aa][bb][cc];W[ee]",
        "played": "BR[7d];B[aa];B[bb];W[ff]",
        "empty": "AB[cd]",
    }
    Path("g.sgf").write_text("".join(f"(;PB[{name}]{game})" for name, game in games.items()))
    for flags, kept in {
        "": "kyu dan pro placed played",
        "--min_rank 2k": "kyu dan pro placed",
        "--min_rank 6": "pro placed",
        "--min_rank 1P": "pro",
        "--min_moves 3": "dan played",
        "--min_moves 0": " ".join(games),
        "--max_handicap 2": "kyu dan pro played",
        "--max_handicap 0": "kyu dan pro",
    }.items():
        report = as_json(capsys, *f"index g.sgf --datasource g --test_fraction 0 --replace {flags}".split())
        assert IndexedDataset(["g_train"]).column("black", 0, 9) == kept.split()
        assert report["games"] + sum(report["skipped"].values()) == len(games)


def test_the_bare_command_says_what_it_uses_and_what_comes_next():
    done = python(
        "-m", "framework.run", *shlex.split("--actor policy --sampling replay --total_steps 64 --epoch_size_test 8")
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert all(words in done.stdout for words in ("shipped sample", "moyo index", "best.safetensors", "evaluate"))


def test_a_garbled_rank_is_reported_and_the_encoding_can_be_named(capsys):
    Path("g.sgf").write_bytes("(;PB[井山裕太]BR[九段];B[pd];W[dd])".encode("euc_jp"))
    words = ["index", "g.sgf", "--datasource", "g", "--test_fraction", "0"]
    assert main(words) == 0
    assert "1 have an unreadable rank" in capsys.readouterr().out
    assert main([*words, "--encoding", "klingon"]) == 2
    assert main([*words, "--encoding", "euc-jp", "--replace"]) == 0
    assert IndexedDataset(["g_train"])[0]["black_dan"] == 9

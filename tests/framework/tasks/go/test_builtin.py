"""The network that ships with Moyo."""

import io
import sys
from pathlib import Path

import framework as rl
from framework.cli import main
from framework.io.run_folder import SHIPPED
from tests.helpers import as_json, same_weights


def test_it_is_small_and_names_no_folder_of_its_maker(capsys):
    assert SHIPPED["builtin"].stat().st_size <= 3_000_000
    options = as_json(capsys, "info", "builtin")["options"]
    assert options["with_ownership"]
    assert not [value for value in options.values() if isinstance(value, str) and value.startswith("/")]


def test_it_opens_in_a_corner_and_captures_a_chain_in_atari(monkeypatch, capsys):
    stones = ["b D4", "w D5", "b E5", "w E4", "b C5", "w D3", "b Q16"]
    commands = ["genmove b", "clear_board", *(f"play {stone}" for stone in stones), "genmove w", "quit"]
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(commands) + "\n"))
    assert main(["gtp", "builtin", "--simulations", "0", "--T", "0"]) == 0
    first, last = [line[2:] for line in capsys.readouterr().out.splitlines() if line[2:].strip()]
    assert first[0] in "CDQR"
    assert int(first[1:]) in (3, 4, 16, 17)
    assert last == "C4"


def test_it_reviews_a_game():
    Path("game.sgf").write_text("(;SZ[19]KM[6.5];B[pd];W[dp];B[aa];W[dd])")
    assert main(["review", "builtin", "game.sgf", "--out", "review.sgf"]) == 0
    assert "C[" in Path("review.sgf").read_text()


def test_it_beats_a_random_player_from_any_place_in_a_match(capsys):
    found = as_json(capsys, *["match", "builtin@0", "random", "builtin@2", "--games", "2", "--board_size", "7"])
    assert min(found["ratings"], key=lambda each: each["elo"])["player"] == "random"


def test_it_is_a_start_for_fine_tuning(games_dir, capsys):
    sizes = "--batchsize 8 --epoch_size 8 --epoch_size_test 8 --maxepoch 1 --datasource toy"
    assert main(["train", "--init_from", "builtin", "--dataset_dir", str(games_dir), *sizes.split()]) == 0
    assert "fresh: none" in capsys.readouterr().out


def test_a_run_that_began_from_an_earlier_one_resumes(go_run, games_dir, monkeypatch):
    sizes = {"batchsize": 8, "epoch_size": 16, "epoch_size_test": 8, "schedule": "constant", "device": "cpu"}

    def train(out, maxepoch):
        data = {"datasource": "toy", "dataset_dir": games_dir, "init_from": "builtin"}
        words = ["--resume", "--out", out, "--maxepoch", str(maxepoch)]
        return rl.train(rl.parse_options(words, **data, **sizes)).agent.bundle

    with monkeypatch.context() as earlier:
        earlier.setitem(SHIPPED, "builtin", Path(go_run, "best.safetensors"))
        whole = train("whole", 2)
        train("parts", 1)
    assert same_weights(train("parts", 2), whole)


def test_a_run_of_that_name_comes_first(go_flags):
    assert rl.load_agent("builtin").opt.board_size == 19
    assert main(["train", *go_flags, "--out", "builtin"]) == 0
    assert rl.load_agent("builtin").opt.board_size == 7

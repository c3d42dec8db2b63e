import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from sgfmill import sgf

import framework as rl
from framework.acting.search.ratings import elo
from framework.cli import main
from framework.tasks.games.matches import tournament
from framework.tasks.go.match import GoContest
from tests.helpers import as_json


def test_elo_of_two_players_is_the_log_odds():
    # With the added draw it is 75 to 25: a gap of 400 log10(3), whose standard error is 173.7 / sqrt(100 * 3 / 16).
    ratings, reach = elo(np.array([[0, 74.5], [24.5, 0]]))
    assert (ratings.tolist(), reach.tolist()) == (
        pytest.approx([95.42, -95.42], abs=0.01),
        pytest.approx([39.31] * 2, abs=0.01),
    )


def test_intervals_cover_the_true_ratings():
    true, random, covered = np.array([-200, -20, 60, 160]), np.random.default_rng(0), []
    for _ in range(200):
        wins = np.triu(random.binomial(50, 1 / (1 + 10 ** ((true - true[:, None]) / 400))), 1)
        ratings, reach = elo(wins + np.tril(50 - wins.T, -1))
        covered.append(np.abs(ratings - true) < reach)
    assert 0.93 < np.mean(covered) < 0.98


def test_a_clean_sweep_has_finite_ratings_in_order():
    ratings = elo(np.triu(np.full((5, 5), 10_000.0), 1))[0]
    assert (np.diff(ratings) < -1000).all()


def records(folder):
    games = map(json.loads, Path(folder, "games.jsonl").read_text().splitlines())
    return sorted(games, key=lambda game: (game["players"], game["number"]))


@pytest.fixture(scope="module")
def four(tmp_path_factory):
    sizes = {"total_steps": 8, "num_forward_models": 8, "episodes": 2, "simulations": 2, "model_name": "mlp-1x8"}
    return str(rl.train(rl.parse_options([], game="connect_four", out=tmp_path_factory.mktemp("four"), **sizes)).out)


def test_every_pair_plays_and_search_is_rated_highest(four, capsys):
    result = as_json(capsys, "match", f"{four}@0", "--games", 20, f"{four}@200", "--opponent", "random")
    assert (result["games"], [pair["games"] for pair in result["pairs"]]) == (60, [20] * 3)
    alone, searching, at_random = result["ratings"]
    assert searching["interval"][0] > max(alone["interval"][1], at_random["interval"][1])


@pytest.mark.parametrize("game", ["four", "go_run"])
def test_a_match_goes_on_and_takes_new_players(game, request, capsys):
    run = request.getfixturevalue(game)
    capsys.readouterr()
    two, flags = ["match", run, f"{run}@2"], ["--board_size", 5] if game == "go_run" else []
    whole = as_json(capsys, *two, *flags, "--games", 6, "--out", "whole", "--nthread", 1)
    as_json(capsys, *two, *flags, "--games", 3, "--out", "parts")
    with open("parts/games.jsonl", "r+b") as file:
        file.truncate(Path(file.name).stat().st_size - 9)
    assert as_json(capsys, *two, *flags, "--games", 6, "--out", "parts") == whole | {"out": "parts"}
    assert records("parts") == records("whole")
    more = as_json(capsys, "match", run, "random", two[-1], *flags, "--games", 6, "--out", "parts", "--nthread", 2)
    assert (more["games"], len(records("parts")), more["pairs"][1]) == (18, 18, whole["pairs"][0])
    assert len(list(Path("parts").glob("*.sgf"))) == 18 * (game == "go_run")
    for words, cause in [([*two, "--seed", 1], "had --seed 0"), (two, "was among")]:
        assert main(list(map(str, [*words, *flags, "--out", "parts"]))) == 2
        assert cause in capsys.readouterr().err
    assert len(records("parts")) == 18


def test_a_go_match_of_0_2_0_goes_on_with_its_own_opening(go_run, capsys):
    words = ["match", go_run, f"{go_run}@2", "--out", "m"]
    as_json(capsys, *words, "--games", 1)
    (line,) = map(json.loads, Path("m/games.jsonl").read_text().splitlines())
    del line["actions"]
    Path("m/games.jsonl").write_text(json.dumps(line | {"opening": "0a1b"}) + "\n")
    Path("m/game-0001.sgf").write_text("(;SZ[7];B[aa];W[ba];B[ca];W[da];B[ee])")
    assert as_json(capsys, *words, "--games", 2)["openings"] == 1
    assert next(rl.read_games("m/game-0002.sgf")).moves[:4] == [0, 1, 2, 3]


def test_a_go_record_tells_apart_two_players_with_one_network(go_run, capsys):
    as_json(capsys, "match", f"{go_run}@0", f"{go_run}@2", "--games", 2, "--out", "m")
    games = [sgf.Sgf_game.from_bytes(path.read_bytes()) for path in sorted(Path("m").glob("*.sgf"))]
    names = [[game.get_player_name(colour)[-2:] for colour in "bw"] for game in games]
    assert names == [["@0", "@2"], ["@2", "@0"]]


def test_games_that_ended_before_an_interrupt_are_kept(go_run, monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(GoContest, "added", interrupt)
    assert main(["match", go_run, "random", "--games", "8", "--out", "cut"]) == 130
    assert (len(records("cut")), "--out cut goes on" in capsys.readouterr().err) == (1, True)


def test_the_opponent_takes_the_handicap(go_run, capsys):
    result = as_json(capsys, "match", go_run, "random", "--handicap", 3, "--games", 2)
    for path, record in zip(sorted(Path(result["out"]).glob("*.sgf")), records(result["out"]), strict=True):
        game = sgf.Sgf_game.from_bytes(path.read_bytes())
        assert (game.get_handicap(), game.get_komi(), game.get_player_name("b")) == (3, 0.5, "random")
        assert (len(game.get_root().get("AB")), game.get_main_sequence()[1].get_move()[0]) == (3, "w")
        assert record["score"] == (1 if game.get_winner() == "w" else -1)
    assert main(["match", go_run, "random", "--handicap", "9"]) == 2
    assert "no standard placement for --handicap 9" in capsys.readouterr().err


@pytest.mark.parametrize("game", ["four", "go_run"])
def test_a_match_of_a_billion_games_begins_at_once(game, request, monkeypatch):
    def add(folder, record):
        raise KeyboardInterrupt

    run = request.getfixturevalue(game)
    monkeypatch.setattr("framework.tasks.games.matches.folder.MatchFolder.add", add)
    assert main(["match", run, "random", "--games", "1000000000", "--simulations", "0"]) == 130


def test_a_match_on_mps_keeps_to_one_thread():
    entrants = [SimpleNamespace(is_checkpoint=True, settings={"device": "mps"})]
    assert tournament._most_threads(entrants, SimpleNamespace(nthread=None)) == 1

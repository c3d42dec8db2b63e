import shutil
from pathlib import Path

import numpy as np
import pytest

import framework as rl
from forward_models import ForwardModelError, IndexedDataset
from forward_models.go import FMGo, notation, results
from forward_models.go.endings import ending
from forward_models.go.games import read_games
from framework.cli import main
from tests.helpers import ROOT, as_json

# Black has the columns A to C, White D to G, and the white stone on A4 is dead.
WALLS = "".join(f";B[c{row}];W[d{row}]" for row in "abcdefg") + ";B[];W[ad]"
OWNERS = np.tile([1, 1, 1, -1, -1, -1, -1], 7)
MARKS = ";TB[aa:bg]TW[ea:gg]"


def samples(*games, index=(), **options):
    Path("g.sgf").write_text("".join(f"(;SZ[7]{game})" for game in games), encoding="utf-8")
    assert main(["index", "g.sgf", "--datasource", "d", "--board_size", "7", "--test_fraction", "0", *index]) == 0
    opt = rl.parse_options([], datasource="d", **{"vary_komi": False, **options})
    model = FMGo(IndexedDataset(["d_train"]), "train", opt)
    return model.read(model.plan(0, 0, len(model)))


@pytest.mark.parametrize(
    ("text", "margin", "resigned"),
    [
        ("B+2.50", 2.5, False),
        ("w+0,5", -0.5, False),
        ("Black wins by 3.5 points", 3.5, False),
        ("白胜2目", -2, False),
        ("Jigo", 0, False),
        ("W+Resign", None, True),
        ("B+Time", None, False),
        ("黑中盘胜", None, True),
        ("", None, False),
        ("?+R", None, False),
    ],
)
def test_margins(text, margin, resigned):
    assert (results.margin(text), results.resigned(text)) == (margin, resigned)


@pytest.mark.parametrize(
    ("tail", "kept"),
    [
        (MARKS, True),
        (f"{MARKS};C[gg]", True),
        (f"{MARKS};B[aa]", False),
        (";TB[zz]", False),
        (f";AB[aa];W[bb]{MARKS}", False),
    ],
)
def test_marks_count_only_in_the_final_position(tail, kept):
    (record,) = read_games("g.sgf", f"(;SZ[7]{WALLS}{tail})".encode(), 7)
    assert len(record["territory"]) == 49 * kept


def test_targets_follow_the_mover_and_the_symmetry():
    batch = samples(f"KM[0.5]RE[W+7.5]{WALLS}{MARKS}", with_ownership=True, data_augmentation=True)
    black = batch["s"][:, -2, 0, 0] == 1
    assert batch["score"].tolist() == np.where(black, -7.5, 7.5).tolist()  # 21 - 28 - 0.5
    assert batch["ownership"].sum(1).tolist() == np.where(black, -7, 7).tolist()
    # Each move but the dead stone's is on a point that its player keeps.
    kept = np.take_along_axis(batch["ownership"], batch["a"], 1)[:, 0]
    assert kept.tolist() == np.where(batch["ply"] == 15, -1, 1).tolist()
    assert len(np.unique(batch["ownership"] * np.where(black, 1, -1)[:, None], axis=0)) == 4


def test_without_marks_playouts_find_the_owners_and_a_resignation_the_winner():
    Path("g.sgf").write_text(f"(;SZ[7]KM[0.5]{WALLS})")
    board, none = notation.open_game("g.sgf")[0], np.zeros(0)
    found = ending(board, "W+7.5", none, 0)
    assert (np.sign(found.ownership).tolist(), found.margin) == (OWNERS.tolist(), -7.5)
    assert ending(board.after(2), "B+R", none, 0).margin > 0 > ending(board.after(2), "W+R", none, 0).margin


@pytest.mark.parametrize("marks", [[1] + [0] * 48, [1] * 49])
def test_marks_that_are_unfinished_or_contradict_the_result_are_not_believed(marks):
    Path("g.sgf").write_text(f"(;SZ[7]KM[0.5]{WALLS})")
    found = ending(notation.open_game("g.sgf")[0], "W+7.5", np.array(marks), 0)
    assert (np.sign(found.ownership).tolist(), found.margin) == (OWNERS.tolist(), -7.5)


def test_without_any_result_the_value_learns_the_estimated_winner():
    batch = samples(f"KM[0.5]{WALLS}{MARKS}", with_ownership=True)
    assert batch["value"].tolist() == np.where(batch["s"][:, -2, 0, 0], -1, 1).tolist()


def test_the_komi_of_ownership_includes_the_handicap():
    game = "KM[0.5]RE[B+R]AB[cc][ee][ce];W[aa]"
    planes = [samples(game, with_value=True, with_ownership=has)["s"][0, -1, 0, 0] for has in (False, True)]
    assert 7.5 * np.array(planes) == pytest.approx([0.5, 3.5])


@pytest.mark.parametrize(
    ("rank", "dan", "more"),
    [("30k", 1, [3, 0]), ("1k", 1, [0.1, 0]), ("", 1, [0, 0]), ("4d", 4, [0, 0]), ("9p", 9, [0, 1])],
)
def test_every_rank_reaches_the_planes(rank, dan, more):
    planes = samples(f"BR[{rank}];B[aa]", all_ranks=True, with_value=False)["s"][0, 39:, 0, 0]
    assert planes.tolist() == pytest.approx([*np.eye(9)[dan - 1], *more])
    dans_only = samples(f"BR[{rank}];B[aa]", userank=True, all_ranks=False, with_value=False)
    assert dans_only["s"][0, 39:, 0, 0].tolist() == planes[:9].tolist()


GAMES = [
    "PB[Zoé]BR[9k]PW[bo]WR[3d];B[aa];W[bb]",
    "PB[al]BR[5k]PW[zoe\u0301]WR[8k];B[cc];W[dd]",
    "PB[al]PW[bo];B[ab];W[ef]",
]


def test_one_players_moves_when_indexing():
    assert sorted(
        samples(*GAMES, index=["--player", "ZOÉ", "--max_rank", "8k"], recipe="darkforest", nstep=1)["a"][:, 0]
    ) == [0, 24]


def test_one_players_moves_when_training():
    assert sorted(samples(*GAMES, player="zoé", data_augmentation=False)["a"][:, 0]) == [0, 24]
    with pytest.raises(ForwardModelError, match="no game of --player 'bob', but it has games of 'bo'"):
        samples(*GAMES, player="bob")


def test_max_rank_and_info(capsys):
    samples(*GAMES, index=["--max_rank", "1k"])
    assert "1 skipped: above --max_rank" in capsys.readouterr().out
    samples(*GAMES, f"RE[B+R]{WALLS}{MARKS}", "RE[W+3.5]AB[cc][ee];W[aa]")
    capsys.readouterr()
    found = as_json(capsys, "info", "d")
    assert (found["games"], found["handicaps"], found["with_territory"]) == (5, {"0": 4, "2": 1}, 1)
    assert found["ranks"] == {"9k": 1, "8k": 1, "5k": 1, "3d": 1, "unknown": 6}
    assert (found["results"], found["players"]["al"]) == ({"none": 3, "B+resignation": 1, "W+points": 1}, 2)
    assert as_json(capsys, "info", "dataset") == as_json(capsys, "info", "--datasource", "d") == found
    assert main(["index", "g.sgf", "--datasource", "d", "--min_rank", "1d", "--max_rank", "1k"]) == 2
    assert main(["index", "g.sgf", "--datasource", "d", "--replac"]) == 2
    assert "did you mean --replace" not in capsys.readouterr().err


def test_games_are_added_to_a_data_set_of_version_1():
    Path("dataset").mkdir()
    for partition in ("train", "test"):
        shutil.copy(ROOT / "tests/stored/1/games.h5", f"dataset/old_{partition}.h5")
    before = IndexedDataset(["old_train"])[0]
    Path("g.sgf").write_text("(;SZ[5];B[cc];W[bb];TB[aa])")
    assert main(["index", "g.sgf", "--datasource", "old"]) == 0
    # The file that gained no game stays as it was, so runs can still resume on it.
    assert Path("dataset/old_test.h5").read_bytes() == (ROOT / "tests/stored/1/games.h5").read_bytes()
    games = list(IndexedDataset(["old_train", "old_test"]))
    np.testing.assert_equal({key: games[0][key] for key in before}, before)
    assert [len(game["territory"]) if "territory" in game else None for game in games] == [0, 25, None]

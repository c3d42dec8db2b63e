"""What servers and engines write in KM, RE, RU and HA, and how games are counted by it."""

import math
from pathlib import Path

import numpy as np
import pytest

import framework as rl
from forward_models import ForwardModelError, IndexedDataset
from forward_models.go import FMGo, notation, results, scoring
from forward_models.go.board import Board
from forward_models.go.format import GoFormat
from forward_models.go.rules import BLACK, WHITE
from tests.go_reference import index_go

KOMI = {"6.5": 6.5, "6,5": 6.5, ".5": 0.5, "-4.5": -4.5, "750": 7.5, "375": 7.5, "3.75": 7.5, "6.75": 6.75, "": 0}
KOMI |= {"6目半": 6.5, "3又3/4子": 7.5, "6½": 6.5, "5 1/2": 5.5, "6집반": 6.5, "６．５": 6.5, "none": 0, "0.50": 0.5}
KOMI |= {"六目半": 6.5, "逆コミ5目": -5, "Reverse 5": -5}
MARGINS = {
    "黑185子胜": None,
    "白十二目半勝ち": -12.5,
    "B+3.5": 3.5,
    "W+.5": -0.5,
    "B+9.5?": 9.5,
    "W+2.25": -4.5,
    "黑胜1又3/4子": 3.5,
    "白胜3/4子": -1.5,
}
MARGINS |= {"白胜43.5目": -43.5, "黒3目半勝ち": 3.5, "白半目勝ち": -0.5, "흑 2집반 승": 2.5, "B+R": None, "W+T": None}
MARGINS |= {"黑中盘胜": None, "W+": None, "Black wins by 2 points": 2, "Draw": 0}


def test_komi_and_margins_are_in_points():
    assert {text: results.komi(text) for text in KOMI} == KOMI
    assert {text: results.margin(text) for text in MARGINS} == MARGINS
    assert all(math.isnan(results.komi(text)) for text in ("?", "unknown", "99999", "6.5/7.5"))


def opened(root, moves=";B[aa];W[bb]"):
    Path("game.sgf").write_text(f"(;SZ[9]{root}{moves})", encoding="utf-8")
    return notation.open_game("game.sgf")


@pytest.mark.parametrize(
    ("root", "komi"),
    [
        ("KM[0]HA[0]RU[Japanese]", 6.5),
        ("KM[0]HA[0]RU[Chinese]", 7.5),
        ("KM[0]HA[1]RU[Chinese]", 0.5),
        ("KM[50]HA[2]AB[cc][gg]", 0.5),
        ("KM[375]HA[2]AB[cc][gg]", 0.5),
        ("KM[375]HA[0]", 7.5),
        ("KM[350]", 7),
        ("KM[650]", 6.5),
    ],
)
def test_the_komi_of_fox(root, komi):
    assert opened(f"AP[GNU Go:3.8]{root}AP[foxwq]")[0].komi == komi
    assert opened(f"GN[]AP[GNU Go:3.8]{root}")[0].komi == komi


def test_elsewhere_a_komi_of_zero_is_zero():
    assert opened("AP[GNU Go:3.8]KM[0]RU[Japanese]")[0].komi == 0


def test_katagos_text_names_the_rules():
    assert scoring.named("koSIMPLEscoreTERRITORYtaxSEKIsui0") == scoring.named("JPN") == scoring.JAPANESE
    assert scoring.named("koPOSITIONALscoreAREAtaxNONEsui0whbNfpok1") == scoring.named("chinese-kgs")
    assert scoring.named("koSIMPLEscoreAREAtaxNONEsui0whbN") == scoring.CHINESE
    assert scoring.named("koSITUATIONALscoreAREAtaxNONEsui0whbN-1") == scoring.named("AGA")
    assert scoring.named("koSITUATIONALscoreAREAtaxNONEsui1") == scoring.named("NZ")
    with pytest.raises(ForwardModelError, match="group tax"):
        opened("RU[koSIMPLEscoreAREAtaxALLsui0]")


def test_the_first_to_pass_takes_the_button():
    board, _ = opened("KM[7]RU[koPOSITIONALscoreAREAtaxNONEsui0button1whbNfpok1]", ";B[aa];W[bb];B[];W[]")
    assert board.count(np.zeros(81, bool))[1] == -6.5


def samples(*roots):
    games = (f"(;SZ[9]RE[B+3.5]{root};W[{column}e];B[ia])" for root, column in zip(roots, "abcd", strict=False))
    Path("all.sgf").write_text("".join(games))
    index_go(["all.sgf"], "games", "data", size=9, test_fraction=0)
    opt = rl.parse_options([], datasource="games", dataset_dir="data", with_ownership=True, device="cpu")
    model = FMGo(IndexedDataset(["games_train"], "data"), "test", opt)
    sample = model.read(model.plan(0, 0, len(model)))
    rows = [np.flatnonzero((sample["sgf_idx"] == game) & (sample["ply"] == 0))[0] for game in range(len(roots))]
    return 7.5 * sample["s"][rows, -1, 0, 0], sample["value"][rows], sample["score"][rows]


def test_a_game_whose_komi_cannot_be_read_teaches_no_value_or_score():
    komi, value, score = samples("KM[5.5]", "KM[much]", "KM[]")
    np.testing.assert_allclose([komi, value, score], [[5.5, 6.5, 6.5], [-1, np.nan, np.nan], [-3.5, np.nan, np.nan]])


def test_training_and_play_give_a_handicap_the_same_komi():
    roots = [f"KM[0.5]AB[cc][gg][cg]RU[{name}]" for name in ("Japanese", "Chinese", "AGA", "NZ")]
    assert samples(*roots)[0].tolist() == pytest.approx([3.5, 3.5, 2.5, 0.5])
    assert [opened(root, "")[0].area_komi for root in roots] == [3.5, 3.5, 2.5, 0.5]


@pytest.mark.parametrize(
    ("game", "stones"),
    [
        (";B[aa];W[];B[bb];W[dd]", 0),
        (";B[aa];B[bb];B[cc];W[dd]", 3),
        ("AB[aa][bb][cc]AW[dd];W[ee]", 0),
        (";B[aa];W[bb]", 0),
    ],
)
def test_a_handicap_has_one_meaning(game, stones):
    board, record = opened("", game)
    assert board.handicap == GoFormat(9).handicap(record) == stones


def board_of(*rows):
    marks = "".join(rows)
    return Board(
        len(rows), 0, [(point, BLACK if mark == "X" else WHITE) for point, mark in enumerate(marks) if mark != "."]
    )


def test_japanese_rules_count_no_eyes_in_a_seki():
    # In the top rows, Black's eye of one point and White's stand beside one shared liberty.
    board = board_of(
        ".X.O.OX..",
        "XXXOOOX..",
        "OOOXXXX..",
        "..OX.....",
        *["..OX....."] * 5,
    )
    dead = np.zeros(81, bool)
    board.scoring = scoring.JAPANESE
    owners, _ = board.count(dead)
    assert (owners[[0, 2, 4]].tolist(), owners[[8, 27]].tolist()) == ([0, 0, 0], [BLACK, WHITE])
    board.scoring = scoring.CHINESE
    assert board.count(dead)[0][[0, 2, 4]].tolist() == [BLACK, 0, WHITE]


def test_two_small_living_groups_beside_a_neutral_point_are_no_seki():
    board = board_of("....X.O..", "XXXXXOO..", "OOOOOXO..", *["....OXOOO"] + ["....OX..."] * 5)
    board.scoring = scoring.JAPANESE
    assert board.count(np.zeros(81, bool))[0][[0, 5, 8]].tolist() == [BLACK, 0, WHITE]


def test_suicide_is_allowed_where_the_rules_allow_it():
    board = board_of("X.O.O", "OO..O", ".....", ".....", "...O.")
    board.play(19, WHITE)
    assert not board.allows(1, BLACK)
    board.scoring = scoring.named("new_zealand")
    assert (board.allows(1, BLACK), board.allows(24, BLACK)) == (True, False)
    board.play(1, BLACK)
    assert not board.colours()[:2].any()

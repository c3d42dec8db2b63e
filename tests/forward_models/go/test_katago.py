"""KataGo's planes and numbers, on positions worked out by hand, and against KataGo itself."""

import numpy as np
import pytest

import framework as rl
from benchmarks.katago_programs import differences, raw_outputs
from forward_models import IndexedDataset
from forward_models.go import FMGo, notation, referee, scoring
from forward_models.go.board import Board, encode, handicap_points
from forward_models.go.features import Features
from forward_models.go.rules import BLACK, WHITE, symmetries
from forward_models.go.state import GoState
from tests.toy_katago import PROGRAM, Toy, needs_katago, real_network


def board_of(diagram="", moves="", rules="chinese", komi=7.5, first=BLACK, size=7):
    marks = "".join(diagram.split())
    stones = [(point, BLACK if mark == "X" else WHITE) for point, mark in enumerate(marks) if mark in "XO"]
    board = Board(len(diagram.split()) or size, komi, stones)
    board.scoring, board.first = scoring.named(rules), first
    for move in moves.split():
        board.play(notation.point_of(move, board.size), board.mover)
    return board


def inputs(board, name="katago"):
    """The vertices of each plane, and the numbers."""
    s = encode(Features(name, False, board.size), [board], [board.mover], 1)[0]
    assert (s[22:] == s[22:, :1, :1]).all()
    planes = [{notation.vertex(point, board.size) for point in np.flatnonzero(plane)} for plane in s[:22]]
    return planes, s[22:, 0, 0].astype(float).round(4).tolist()


KO = ".XO.. XO.O. .XO.. ..... ....."


def test_stones_liberties_ko_and_moves():
    planes, numbers = inputs(board_of(KO, "E1 A1 C4"))
    assert (len(planes[0]), planes[1], planes[2]) == (25, {"C5", "D4", "C3", "A1"}, {"B5", "A4", "B3", "C4", "E1"})
    assert planes[3:7] == [{"C4", "C5"}, {"B5", "A1", "E1", "C3"}, {"A4", "B3", "D4"}, {"B4"}]
    assert planes[9:14] == [{"C4"}, {"A1"}, {"E1"}, set(), set()]
    assert numbers[:6] == [0, 0, 0, 0, 0, 7.5 / 20]


@pytest.mark.parametrize(
    ("rules", "komi", "flags", "parity"),
    [
        ("chinese", 3.5, [0, 0, 0, 0, 0], 0.5),
        ("aga", 2.5, [1, -0.5, 0, 0, 0], -0.5),
        ("new_zealand", 0.5, [1, -0.5, 1, 0, 0], -0.5),
        ("tromp-taylor", 0.5, [1, 0.5, 1, 0, 0], -0.5),
        ("japanese", 3.5, [0, 0, 0, 1, 1], 0),
    ],
)
def test_rules_and_the_komi_with_three_stones(rules, komi, flags, parity):
    numbers = inputs(board_of("..... .X.X. ..... .X... .....", rules=rules, komi=0.5, first=WHITE))[1]
    assert (numbers[5], numbers[6:11], numbers[18]) == (komi / 20, flags, parity)


def test_a_pass_hides_the_moves_where_area_counts():
    planes, numbers = inputs(board_of(moves="D4 pass"))
    assert (planes[10], numbers[0], numbers[14]) == (set(), 0, 0)
    planes, numbers = inputs(board_of(moves="D4 pass", rules="japanese"))
    assert (planes[10], numbers[0], numbers[14], numbers[5]) == ({"D4"}, 1, 1, -8.5 / 20)
    planes, numbers = inputs(board_of(moves="D4 pass pass C3", rules="japanese"))
    assert (planes[9:14], numbers[:5]) == ([{"C3"}, *[set()] * 4], [0, 1, 0, 0, 0])


def test_superko_marks_a_move_that_simple_ko_allows():
    cycle = KO, "C4 pass pass"
    assert [inputs(board_of(*cycle, rules))[0][6] for rules in ("chinese", "aga")] == [set(), {"B4"}]


LADDER = "....... ....... ....... ....... .XO.... ..XX... ......."


def test_ladders_now_and_before():
    planes = inputs(board_of(LADDER))[0]
    assert (planes[14], planes[17]) == ({"C3"}, {"C4"})
    planes = inputs(board_of(LADDER, "A1 F6"))[0]
    assert ["C3" in plane for plane in planes[14:17]] == [False, True, True]


def test_stones_in_pass_alive_territory_are_not_their_owners_area():
    planes = inputs(board_of(".OX.X XXXXX ..... OOOO. ....."))[0]
    assert planes[18] == {f"{column}{row}" for column in "ABCDE" for row in "45"}
    assert planes[19] == {"A2", "B2", "C2", "D2"}
    assert "B5" in inputs(board_of(".OX.. XXXO. ..... OOOO. ....."))[0][19]
    assert inputs(board_of(".OX.X XXXXX ..... OOOO. .....", rules="japanese"))[0][18] == set()


def test_an_eye_with_an_inner_stone_does_not_withstand_suicide():
    diagram = "O.X.X .XXXX XX... ..... ....."
    assert ["A5" in inputs(board_of(diagram), name)[0][18] for name in ("katago", "katago-strict")] == [True, False]
    assert "A5" not in inputs(board_of(diagram, rules="new_zealand"))[0][18]


def test_records_give_the_planes_of_play_under_each_symmetry(games_dir):
    network = {"feature_type": "katago", "userank": True, "with_ownership": True}
    opt = rl.parse_options([], datasource="toy", dataset_dir=games_dir, **network)
    model = FMGo(IndexedDataset(["toy_train"], games_dir), "train", opt)
    batch, compact = (read(model.plan(0, 0, 200)) for read in (model.read, model.read_compact))
    assert len(set(batch["symmetry"])) == 8
    for row, s in enumerate(batch["s"]):
        state = model._record(int(batch["record"][row]), {}).state(int(batch["ply"][row]))
        state.game.komi = 6.5 + float(batch["komi_shift"][row])
        plain = encode(Features.of(opt, 7), [state.game], [state.colour], state.ranks[state.colour], rank_gap=4)[0]
        turned = s.reshape(len(s), -1)[:, symmetries(7)[batch["symmetry"][row], :-1]]
        np.testing.assert_array_equal(turned[:-1], plain.reshape(len(s), -1)[:-1])
    np.testing.assert_array_equal(compact["s"][:, :22], batch["s"][:, :22])
    np.testing.assert_array_equal(compact["s_constants"], batch["s"][:, 22:, 0, 0])


def wild_positions(rules, size, games, seed):
    """From random play with many passes, which is full of kos, ladders and enclosed stones."""
    random, found = np.random.default_rng(seed), []
    for game in range(games):
        stones = [(point, BLACK) for point in handicap_points(size, game % 2 * 3)]
        board = Board(size, random.integers(-6, 16) / 2, stones)
        board.scoring = scoring.named(rules)
        for ply in range(int(2.5 * size**2)):
            moves = np.flatnonzero(board.verdicts(board.mover)[:-1] > referee.OWN_EYE)
            passes = not len(moves) or (ply > 4 and random.random() < 0.08)
            board.play(board.pass_move if passes else int(random.choice(moves)), board.mover)
            if random.random() < 8 / size**2:
                found.append(GoState(board.after(len(board.moves)), board.mover))
    return found


def assert_agreement(network, cases, tolerance=1e-3):
    theirs = raw_outputs(PROGRAM, network, cases)
    ours = rl.load_player(network).analyze(states=[state for state, _ in cases])
    for (state, rules), gaps in zip(cases, map(differences, ours, theirs), strict=True):
        assert gaps.pop("score") < 20 * tolerance and max(gaps.values()) < tolerance, f"{rules}\n{state}\n{gaps}"


@needs_katago
@pytest.mark.parametrize("rules", ["chinese", "japanese", "aga", "new_zealand", "tromp-taylor", "aga-button"])
@pytest.mark.long
def test_katago_sees_the_same_inputs(rules):
    """A random network follows each of its inputs, which a trained one may not."""
    states = [state for size in (5, 6, 9, 13, 19) for state in wild_positions(rules, size, 4 if size < 19 else 2, size)]
    assert_agreement(Toy(8).save(), [(state, rules.replace("_", "-")) for state in states], 1e-4)


@needs_katago
@pytest.mark.parametrize("version", [9, 11, 12, 13, 15, 16])
def test_katago_reads_the_same_network(version):
    assert_agreement(
        Toy(version, seed=version).save(), [(each, "chinese") for each in wild_positions("chinese", 7, 1, 0)]
    )


@needs_katago
@pytest.mark.parametrize("name", ["g170-b6c96*.txt.gz", "g170e-b10c128*.bin.gz"])
def test_katagos_own_networks_agree(name):
    cases = [(state, rules) for rules in ("chinese", "japanese") for state in wild_positions(rules, 9, 1, 1)]
    assert_agreement(real_network(name), cases, 0.01)

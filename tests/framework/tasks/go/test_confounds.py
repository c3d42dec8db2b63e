"""In records, the komi and the handicap stand for the gap in rank. The value must not learn them so."""

from pathlib import Path

import numpy as np
import pytest

import framework as rl
from forward_models.go import notation
from forward_models.go.board import Board, handicap_points
from forward_models.go.rules import BLACK
from forward_models.go.state import GoState
from framework.cli import main
from tests.forward_models.go.test_endings import MARKS, WALLS, samples
from tests.toy_katago import Toy

FAIR_KOMI, STONE, RANK = 6.5, 10, 14  # points: as on servers, the handicap is too small for the gap


def start(stones, komi):
    return Board(7, komi, [(point, BLACK) for point in handicap_points(7, stones)])


def write_games(count=400):
    random, games = np.random.default_rng(0), []
    for _ in range(count):
        gap = int(random.choice([0, 0, 1, 1, 2, 3, 4]))
        stones = gap - int(random.integers(2)) if gap > 1 else 0
        board = start(stones, 0.5 if gap else FAIR_KOMI)
        for _ in range(4):
            board.play(int(random.choice(np.flatnonzero(board.colours() == 0))), board.mover)
        margin = FAIR_KOMI - board.komi + STONE * max(stones - 1, 0) - RANK * gap + random.integers(-6, 6) + 0.5
        games.append(notation.to_sgf(board, {"BR": "2d", "WR": f"{2 + gap}d", "RE": notation.result_text(margin)}))
    Path("games.sgf").write_text("".join(games))
    assert main(["index", "games.sgf", "--datasource", "d", "--board_size", "7", "--min_moves", "1"]) == 0


def trained(**options):
    sizes = {"model_name": "resnet-1x16", "total_steps": 19_200, "epoch_size_test": 16, "device": "cpu"}
    return rl.train(rl.parse_options([], datasource="d", bfloat16=False, **sizes, **options)).out / "last.safetensors"


def for_black(checkpoint, stones, komi, **keywords):
    board = start(stones, komi)
    found = rl.load_player(checkpoint, **keywords).analyze(state=GoState(board, board.mover))
    return board.mover * np.array([found.value, found.score or 0])


@pytest.mark.parametrize("heads", [{}, {"with_ownership": False, "with_value": True}])
@pytest.mark.long
def test_the_value_follows_the_komi_and_the_stones(heads):
    write_games()
    run = trained(out="run", **heads)
    (high, ahead), (even, level), (low, behind) = (for_black(run, 0, komi) for komi in (-8.5, 6.5, 21.5))
    assert high > 0.5 > abs(even) and low < -0.5
    assert for_black(run, 0, 0.5)[0] > even
    assert for_black(run, 4, 0.5)[0] > 0.5 and for_black(run, 4, 0.5, rank_gap=4)[0] < -0.5
    if not heads:
        assert ahead > level + 9 > behind + 18 and ahead - behind == pytest.approx(30, rel=0.4)


def test_without_the_remedies_these_records_teach_the_opposite():
    write_games()
    run = trained(out="run", vary_komi=False, with_rank_gap=False)
    assert max(for_black(run, 0, 0.5)[0], for_black(run, 4, 0.5)[0]) < -0.5
    with pytest.raises(rl.UsageError, match="trained --with_rank_gap"):
        rl.load_player(run, rank_gap=2)


@pytest.mark.parametrize("heads", [{}, {"with_ownership": False, "with_value": True}])
def test_the_targets_move_with_the_komi(heads):
    batch = samples(f"KM[0.5]RE[W+7.5]{WALLS}{MARKS}", vary_komi=True, **heads)
    sign, shift = 1 - 2 * batch["mover"], batch["komi_shift"]
    assert len(set(shift)) > 5
    np.testing.assert_allclose(7.5 * batch["s"][:, -1, 0, 0], -sign * (0.5 + shift), rtol=1e-6)
    np.testing.assert_array_equal(batch["value"], sign * np.sign(-7.5 - shift))
    if not heads:
        np.testing.assert_array_equal(batch["score"], sign * (-7.5 - shift))


def test_a_shift_turns_a_narrow_result_but_gives_none_to_a_game_without_one():
    batch = samples(f"KM[-6.5]RE[W+0.5]{WALLS}{MARKS}", f"KM[-6.5]RE[Void]{WALLS};B[aa]", vary_komi=True)
    counted, white_wins = batch["record"] == 0, batch["value"] * (2 * batch["mover"] - 1) > 0
    assert white_wins[counted].tolist() == (batch["komi_shift"][counted] >= 0).tolist()
    assert 0 < white_wins[counted].mean() < 1
    assert np.isnan(batch["value"][~counted]).all()


@pytest.mark.parametrize(
    ("header", "gap"),
    [("BR[2k]WR[3d]", 4), ("BR[5d]WR[4d]", -1), ("BR[3p]WR[9p]", 2), ("BR[30k]WR[9d]", 12), ("WR[9d]", 3), ("", 3)],
)
def test_the_plane_has_the_movers_lead_in_stones(header, gap):
    batch = samples(f"{header}KM[0.5]RE[B+R]AB[cc][ee][ce];W[aa];B[bb]", with_rank_gap=True)
    assert (4 * batch["s"][:, -3, 0, 0]).tolist() == pytest.approx(np.where(batch["mover"], gap, -gap))


def test_only_a_records_own_position_has_its_gap(go_run):
    Path("g.sgf").write_text("(;SZ[7]BR[1d]WR[5d];B[aa];W[bb])")
    (record,) = rl.read_games("g.sgf")

    def lead(moves, **keywords):
        return 4 * rl.load_player(go_run, **keywords).observe(moves)[-3, 0, 0]

    assert [lead(record.moves[:1]), lead(record.moves), lead([0])] == [4, -4, 0]
    assert [lead(record.moves, rank_gap=0), lead(record.moves, rank="3d"), lead([0], rank_gap=2)] == [0, 0, 2]


def test_who_gets_the_remedies(games_dir, go_run):
    def remedies(**options):
        opt = rl.parse_options([], datasource="toy", dataset_dir=games_dir, **options)
        return opt.with_rank_gap, opt.vary_komi

    assert remedies() == remedies(init_from=go_run) == remedies(init_from=Toy().save(), teacher_value=0) == (True, True)
    assert remedies(with_value=False) == remedies(init_from="toy.bin.gz") == (False, False)
    assert remedies(data_augmentation=False) == (True, False)
    assert remedies(with_value=True, model_name="tests.framework.tasks.go.test_engine:counting") == (False, True)
    with pytest.raises(rl.UsageError, match="requires --with_value"):
        remedies(with_value=False, vary_komi=True)

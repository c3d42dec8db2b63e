import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sgfmill import boards

from forward_models import ForwardModelError, IndexedDataset
from forward_models.go import FMGo
from tests.go_reference import Board, index_go, random_game, to_sgf

DEFAULTS = {"feature_type": "extended", "userank": True, "nstep": 1, "with_passes": True, "data_augmentation": False}
DEFAULTS |= {
    "min_time": None,
    "mix": (),
    "with_value": False,
    "num_forward_models": None,
    "all_ranks": False,
    "with_rank_gap": False,
    "vary_komi": False,
    "with_ownership": False,
    "player": None,
}


def model_of(text, size, partition="train", **options):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "g.sgf").write_text(text)
        index_go([Path(folder, "g.sgf")], "g", folder, size=size, test_fraction=0)
        opt = SimpleNamespace(**DEFAULTS | options)
        return FMGo(IndexedDataset(["g_train"], folder), partition, opt)


def by_ply(model):
    batch = model.read(model.plan(0, 0, len(model)))
    return {key: value[np.argsort(batch["ply"])] for key, value in batch.items()}


@given(seed=st.integers(0, 10**6), size=st.integers(5, 19))
def test_planes_match_the_plain_encoder(seed, size):
    setup, moves = random_game(seed, size, 120)
    batch, board = by_ply(model_of(to_sgf(size, setup, moves), size)), Board(size, setup)
    for ply, (colour, point) in enumerate(moves):
        if size < 9 or ply < 3 or ply % 20 == 19:
            np.testing.assert_allclose(batch["s"][ply], board.planes(colour, 3 if colour == "B" else 7), atol=1e-6)
        assert batch["a"][ply, 0] == (size * size if point is None else point[0] * size + point[1])
        board.play(colour, point)


@given(seed=st.integers(0, 10**6), size=st.integers(5, 19))
def test_stones_and_ko_match_sgfmill(seed, size):
    setup, moves = random_game(seed, size, min(3 * size * size, 450))
    batch, board = by_ply(model_of(to_sgf(size, setup, moves), size)), boards.Board(size)
    if not board.apply_setup(*([p for p in setup if setup[p] == colour] for colour in "BW"), []):
        return  # sgfmill takes off a setup stone that has no liberty
    ko = last = None
    for planes, (colour, point) in zip(batch["s"], moves, strict=True):
        ours = {p for owner, p in board.list_occupied_points() if owner == colour.lower()}
        theirs = {p for owner, p in board.list_occupied_points() if owner != colour.lower()}
        found = [set(map(tuple, np.argwhere(planes[number]).tolist())) for number in (7, 8, 6)]
        assert found == [ours, theirs, {ko} if ko and last != colour else set()]
        ko, last = point and board.play(*point, colour.lower()), colour


def test_a_pass_clears_the_ko():
    ko = "(;SZ[5]AB[ba][ab][bc]AW[ca][bb][db][cc];B[cb];W[];B[];W[ee])"
    planes = by_ply(model_of(ko, 5))["s"][:, 6]
    assert planes[1, 1, 1] == 1
    assert planes.sum((1, 2)).tolist() == [0, 1, 0, 0]


def test_samples_need_their_next_moves_and_no_pass():
    game = "(;SZ[9]AB[ii];W[ab];B[cd];W[ef];B[];W[gg];B[hh])"
    batch = by_ply(model_of(game, 9, nstep=2, with_passes=False, feature_type="complete"))
    assert batch["ply"].tolist() == [0, 1, 4]
    assert batch["a"][0].tolist() == [9, 29]
    assert batch["xy"][0].tolist() == [[0, 1], [2, 3]]
    assert batch["s"].shape == (3, 21, 9, 9)
    with pytest.raises(ForwardModelError, match="no positions with 9 next moves"):
        model_of(game, 9, nstep=9)


def test_augmentation_turns_planes_and_moves_together_in_training_only():
    text = to_sgf(7, *random_game(1, 7, 100))
    plain, used = by_ply(model_of(text, 7, with_passes=False)), set()
    turned = by_ply(model_of(text, 7, with_passes=False, data_augmentation=True))
    for number in range(len(plain["s"])):
        before, after = (
            np.concatenate([b["s"][number], np.eye(49)[b["a"][number]].reshape(1, 7, 7)]) for b in (plain, turned)
        )
        images = [np.rot90(side, k, (1, 2)) for side in (before, before.swapaxes(1, 2)) for k in range(4)]
        used.add([np.allclose(image, after) for image in images].index(True))
    assert len(used) == 8
    tested = by_ply(model_of(text, 7, "test", with_passes=False, data_augmentation=True))
    assert np.array_equal(tested["s"], plain["s"])


def own_planes(position):
    return [position.stones == 1, position.liberties == 1, position.ko, np.exp(-0.1 * position.age) * position.stones]


def test_a_users_planes_see_the_same_position():
    text = to_sgf(5, *random_game(3, 5, 150))
    ours = by_ply(model_of(text, 5, data_augmentation=True))["s"]
    theirs = by_ply(model_of(text, 5, data_augmentation=True, feature_type=f"{__name__}:own_planes"))["s"]
    expected = np.stack([ours[:, 7], ours[:, 0] + ours[:, 3], ours[:, 6], ours[:, 10] - ours[:, 11]], 1)
    np.testing.assert_allclose(theirs, np.concatenate([expected, ours[:, 16:]], 1), atol=1e-6)


@pytest.mark.parametrize("open_games", [1, 4, 100])
def test_a_pass_shows_each_position_once_and_any_batch_can_be_reached(open_games):
    text = "".join(to_sgf(5, *random_game(seed, 5, 10 + seed)) for seed in range(10))
    model, fresh = (model_of(text, 5, num_forward_models=open_games) for _ in range(2))

    def rows(model, seed, start, count):
        batch = model.read(model.plan(seed, start, count))
        return list(zip(batch["sgf_idx"].tolist(), batch["ply"].tolist(), strict=True))

    drawn = [row for start in range(0, 290, 29) for row in rows(model, 0, start, 29)]
    assert sorted(drawn[:145]) == sorted(drawn[145:]) == [(g, ply) for g in range(10) for ply in range(10 + g)]
    assert drawn[:145] != drawn[145:]
    assert len({game for game, _ in drawn[:10]}) <= open_games
    assert rows(fresh, 0, 140, 20) == drawn[140:160] != rows(fresh, 1, 140, 20)

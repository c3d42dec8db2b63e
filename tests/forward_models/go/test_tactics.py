import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.forward_models.go.test_planes import by_ply, model_of
from tests.go_reference import Board, random_game, to_sgf

OTHER = {"B": "W", "W": "B"}


def after(board, stones, colour, point):
    return Board(board.size, stones).after(colour, point)


def can_capture(board, stones, prey):
    around = {p for stone in board.chain(stones, prey)[0] for p in board.neighbours(stone)}
    return any(stones.get(p) == OTHER[stones[prey]] and len(board.chain(stones, p)[1]) == 1 for p in around)


def escapes(board, stones, prey):
    (way_out,) = board.chain(stones, prey)[1]
    stones = after(board, stones, stones[prey], way_out)
    liberties = board.chain(stones, prey)[1] if prey in stones else ()
    return len(liberties) > 2 or (len(liberties) == 2 and not any(catches(board, stones, prey, p) for p in liberties))


def catches(board, stones, prey, atari):
    stones = after(board, stones, OTHER[stones[prey]], atari)
    in_atari = atari in stones and len(board.chain(stones, prey)[1]) == 1
    return in_atari and not can_capture(board, stones, prey) and not escapes(board, stones, prey)


def plain_tactics(board, colour, played):
    out, stones, ko = np.zeros((39, board.size, board.size), np.float32), board.stones, board.ko(colour)
    for point in np.ndindex(board.size, board.size):
        for ago, (_, move) in enumerate(played[::-1][:4]):
            out[16 + ago][point] = move == point
            if move and ago < 2:
                steps = [abs(a - b) for a, b in zip(move, point, strict=True)]
                out[20 + ago][point] = math.exp(-0.2 * (sum(steps) + max(steps)))
        line = 1 + min(*point, *(board.size - 1 - x for x in point))
        out[37][point], out[38][point] = line == 3, line == 4
        if point in stones:
            chain, liberties = board.chain(stones, point)
            ours = stones[point] == colour
            out[23 - ours][point], out[24][point] = len(liberties) >= 4, math.exp(-0.2 * min(len(chain), 20))
            if len(liberties) == 1:
                free = escapes(board, stones, point)
                out[34][point] = not free and not can_capture(board, stones, point)
                out[36][min(liberties)] += free and ours and ko not in liberties
            for atari in liberties if len(liberties) == 2 else ():
                if catches(board, stones, point, atari):
                    out[34][point] = 1
                    out[35][atari] += not ours and atari != ko
            continue
        for mover in OTHER:
            then = board.after(mover, point)
            left = len(board.chain(then, point)[1]) if point in then else 0
            if mover != colour and left < 4:
                out[28 + max(left, 1)][point] = 1
            elif mover == colour and left and point != ko:
                taken = len(stones) + 1 - len(then)
                out[24 + min(left, 4)][point], out[32][point], out[33][point] = 1, taken == 1, taken > 1
    return out.clip(max=1)[16:]


@given(seed=st.integers(0, 10**6), size=st.integers(5, 13))
def test_tactical_planes_match_a_plain_reading(seed, size):
    setup, moves = random_game(seed, size, size * size)
    text, board = to_sgf(size, setup, moves), Board(size, setup)
    planes, extended = (by_ply(model_of(text, size, feature_type=name))["s"] for name in ("tactical", "extended"))
    np.testing.assert_array_equal(np.delete(planes, np.s_[16:39], 1), extended)
    for ply, (colour, point) in enumerate(moves):
        if size < 7 or ply % 15 == 2:
            np.testing.assert_allclose(planes[ply, 16:39], plain_tactics(board, colour, moves[:ply]), atol=1e-6)
        board.play(colour, point)


@pytest.mark.parametrize(("breaker", "works"), [("", True), ("[pp]", False), ("[dp]", True)])
def test_a_ladder_across_the_board_and_its_breaker(breaker, works):
    # White's stone on dd has the liberties ed and de. After Black's ed it runs down the diagonal to the far corner.
    planes = by_ply(model_of(f"(;AB[cd][dc][ce]AW[dd]{breaker};B[aa])", 19, feature_type="tactical"))["s"][0]
    assert planes[34, 3, 3] == planes[35, 3, 4] == works

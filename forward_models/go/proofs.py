"""What can be known of a position without judgement. Boards and results are by cell."""

import numpy as np

from forward_models.go import captures, ladders, life
from forward_models.go.captures import around, as_bits, as_marks, chains
from forward_models.go.rules import BLACK, CELLS, NOWHERE, WHITE
from forward_models.kernels import kernel


def owners(board: np.ndarray, suicide: bool) -> np.ndarray:
    """The colour that keeps a cell even if it always passes, or 0."""
    return BLACK * life.pass_alive(board, BLACK, suicide) + WHITE * life.pass_alive(board, WHITE, suicide)


def really_dead(board: np.ndarray, supposed: np.ndarray) -> np.ndarray:
    """Those of the stones, less the chains that cannot be taken while the stones around them live."""
    dead = as_bits(supposed)
    safe = {
        chain: walls
        for colour in (BLACK, WHITE)
        for chain in chains(dead, as_bits(board == colour))
        if (walls := captures.walls_that_keep(chain, board, colour)) is not None
    }
    while revived := sum(chain for chain, walls in safe.items() if chain & dead and not walls & dead):
        dead &= ~revived
    return as_marks(dead, CELLS)


def is_in_seki(board: np.ndarray, cell: int) -> bool:
    """Whether an empty cell lies between chains of both colours that cannot be taken."""
    return all(
        any(
            captures.walls_that_keep(chain, board, colour) is not None
            for chain in chains(around(1 << cell), as_bits(board == colour))
        )
        for colour in (BLACK, WHITE)
    )


@kernel
def _futile_way_out(on: ladders.Reader, prey: int, stones: int) -> int:
    way_out = ladders.two_liberties(on, stones)[0]
    if ladders.can_capture(on, prey):
        return NOWHERE
    height = ladders.play(on, way_out, on.board[prey], 0)
    liberties = ladders.trace(on, prey, 3)[1]
    ladders.take_back(on, height, 0)
    return way_out if liberties == 2 and not ladders.escapes(on, prey, way_out) else NOWHERE


@kernel
def mark_dead_ladders(on: ladders.Reader, colour: int, out: np.ndarray) -> None:
    """Where a chain in atari would run on in a ladder that takes it, `out` gets its number of stones."""
    for cell in range(CELLS):
        if on.board[cell] == colour:
            stones, liberties = ladders.trace(on, cell, 2)
            way_out = _futile_way_out(on, cell, stones) if liberties == 1 else NOWHERE
            if way_out != NOWHERE:
                out[way_out] = stones

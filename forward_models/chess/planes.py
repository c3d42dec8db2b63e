"""The input planes of chess. The mover's pieces start at the bottom, and file a is on the left for both sides.

Networks depend on their order. Where planes come in two halves, the mover's come first.

0–11    pawns, knights, bishops, rooks, queens and kings
12–23   the squares that each kind of piece attacks
24, 25  half the number of a square's attackers
26, 27  pieces that are attacked and not defended, or attacked by a lesser one
28–30   the squares from which their king is checked: by a knight, along a diagonal, and along a rank or file
31, 32  where legal moves begin and end
33–36   the last four moves, the latest first, with −1 where each began and 1 where it ended
37      where a piece was just captured, its worth in pawns divided by 3
38      the rooks that may still castle, and the square of a capture en passant
39, 40  the rank and the file, from −1 to 1
41–43   whether the mover is White, the share of the fifty moves that has passed, and whether the position has
        occurred before
44–47   each player's (rating − 2000) / 500, and whether it is known
"""

import numpy as np

from forward_models.chess.rules import (
    BISHOP,
    CAPTURED,
    CASTLING,
    CORNERS,
    EMPTY,
    EN_PASSANT,
    FIFTY_MOVES,
    HISTORY,
    JUMPS,
    KING,
    KINGS,
    KNIGHT,
    MIRROR,
    MOVES,
    NOWHERE,
    ORIGIN,
    PAWN,
    QUIET,
    RATINGS,
    RAYS,
    REPEATS,
    ROOK,
    SIDE,
    SQUARES,
    STRAIGHT_RAYS,
    TARGET,
    WHITE,
    mirror_of,
    player_of,
    slides,
)
from forward_models.kernels import kernel

KINDS = 6
# Of these, the mover's planes come first, and then the opponent's.
PIECES, ATTACKS, ATTACKERS, EN_PRISE = 0, 12, 24, 26
KNIGHT_CHECKS, DIAGONAL_CHECKS, STRAIGHT_CHECKS, CAN_MOVE, CAN_BE_REACHED = range(28, 33)
LAST_MOVES, REMEMBERED = 33, 4
JUST_CAPTURED, SPECIAL_MOVES, RANK, FILE, WE_ARE_WHITE, CLOCK, REPEATED = range(37, 44)
RATING, HAS_RATING = 44, 46
PLANES = 48
WORTH = (0, 1, 3, 3, 5, 9, 20)  # in pawns, by kind
MIDDLE_RATING, RATING_UNIT = 2000, 500


@kernel
def _attack(out: np.ndarray, owner: int, kind: int, point: int) -> None:
    out[ATTACKS + KINDS * owner + kind - 1, point] = 1
    out[ATTACKERS + owner, point] += 0.5


@kernel
def _write_piece(state: np.ndarray, square: int, turn: int, out: np.ndarray) -> None:
    kind, side = abs(np.int64(state[square])), np.sign(np.int64(state[square]))
    owner = np.int64(side != state[SIDE])
    out[PIECES + KINDS * owner + kind - 1, square ^ turn] = 1
    if kind == KNIGHT:
        for other in JUMPS[square]:
            if other != NOWHERE:
                _attack(out, owner, kind, other ^ turn)
        return
    for ray in range(8):
        for other in RAYS[square, ray]:
            if other == NOWHERE:
                break
            ahead = ray >= STRAIGHT_RAYS and (other - square) * side > 0
            if slides(kind, ray) or kind == KING or (kind == PAWN and ahead):
                _attack(out, owner, kind, other ^ turn)
            if not slides(kind, ray) or state[other] != EMPTY:
                break


@kernel
def _write_en_prise(state: np.ndarray, square: int, turn: int, out: np.ndarray) -> None:
    """A piece that is attacked and not defended, or attacked by a lesser one."""
    kind, point = abs(np.int64(state[square])), square ^ turn
    owner = np.int64(state[square] * state[SIDE] < 0)
    for attacker in range(PAWN, KING + 1):
        attacks = out[ATTACKS + KINDS * (1 - owner) + attacker - 1, point] > 0
        if attacks and (WORTH[attacker] < WORTH[kind] or not out[ATTACKERS + owner, point]):
            out[EN_PRISE + owner, point] = 1


@kernel
def _write_checks(state: np.ndarray, turn: int, out: np.ndarray) -> None:
    """The squares from which a piece would attack their king."""
    king = state[KINGS + 1 - player_of(np.int64(state[SIDE]))]
    for other in JUMPS[king]:
        if other != NOWHERE:
            out[KNIGHT_CHECKS, other ^ turn] = 1
    for ray in range(8):
        for other in RAYS[king, ray]:
            if other == NOWHERE:
                break
            out[STRAIGHT_CHECKS if slides(ROOK, ray) else DIAGONAL_CHECKS, other ^ turn] = 1
            if state[other] != EMPTY:
                break


@kernel
def _write_past(state: np.ndarray, turn: int, out: np.ndarray) -> None:
    for ago in range(REMEMBERED):
        if state[HISTORY + ago]:
            origin, target = divmod(np.int64(state[HISTORY + ago]), SQUARES)
            out[LAST_MOVES + ago, origin ^ turn], out[LAST_MOVES + ago, target ^ turn] = -1, 1
            if not ago:
                out[JUST_CAPTURED, target ^ turn] = WORTH[state[CAPTURED]] / WORTH[BISHOP]
    for corner in range(4):
        out[SPECIAL_MOVES, CORNERS[corner] ^ turn] = state[CASTLING] >> corner & 1
    if state[EN_PASSANT] != NOWHERE:
        out[SPECIAL_MOVES, state[EN_PASSANT] ^ turn] = 1


@kernel
def _write_constants(state: np.ndarray, out: np.ndarray) -> None:
    for point in range(SQUARES):
        out[RANK, point], out[FILE, point] = 1 - (point >> 3) / 3.5, (point & 7) / 3.5 - 1
    out[WE_ARE_WHITE, :] = 1 if state[SIDE] == WHITE else 0
    out[CLOCK, :] = min(state[QUIET] / FIFTY_MOVES, 1)
    out[REPEATED, :] = min(state[REPEATS], 1)
    for owner in range(2):
        rating = state[RATINGS + (owner ^ player_of(np.int64(state[SIDE])))]
        if rating:
            out[RATING + owner, :] = (rating - MIDDLE_RATING) / RATING_UNIT
            out[HAS_RATING + owner, :] = 1


@kernel
def encode(states: np.ndarray, legal: np.ndarray, planes: np.ndarray) -> None:
    """Into [states, PLANES, 64] zeros."""
    for number in range(len(states)):
        state, out = states[number], planes[number]
        turn = mirror_of(np.int64(state[SIDE])) ^ MIRROR  # from a square to its point, which counts from the top left
        for square in range(SQUARES):
            if state[square] != EMPTY:
                _write_piece(state, square, turn, out)
        for square in range(SQUARES):
            if state[square] != EMPTY:
                _write_en_prise(state, square, turn, out)
        for action in range(len(MOVES)):
            if legal[number, action]:
                out[CAN_MOVE, MOVES[action, ORIGIN] ^ MIRROR] = 1
                out[CAN_BE_REACHED, MOVES[action, TARGET] ^ MIRROR] = 1
        _write_checks(state, turn, out)
        _write_past(state, turn, out)
        _write_constants(state, out)

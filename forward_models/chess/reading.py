"""Kernels that read moves in algebraic notation, short or long, as people and programs write them."""

import numpy as np

from forward_models.chess.rules import (
    ACTIONS,
    EMPTY,
    KING,
    KINGS,
    NOWHERE,
    PAWN,
    QUEEN,
    ROOK,
    SIDE,
    SQUARES,
    is_legal,
    make_move,
    mark_legal,
    mirror_of,
    player_of,
    result_without_moves,
)
from forward_models.kernels import kernel

# What a word can be, besides an action.
REMARK, UNREADABLE, ILLEGAL, AMBIGUOUS, NULL_MOVE = range(-1, -6, -1)
ANY = -1
SPACE, DASH, DOT, ZERO, ONE, EIGHT, NINE = b" -.0189"
LOWER_A, LOWER_E, LOWER_H, LOWER_O, LOWER_P, LOWER_X, UPPER_O, UPPER_Z = b"aehopxOZ"
COLON, EQUALS, SLASH = b":=/"

KIND_OF = np.zeros(256, np.int64)  # by letter
KIND_OF[list(b"PNBRQK")] = range(PAWN, KING + 1)
PROMOTION_OF = KIND_OF.copy()
PROMOTION_OF[list(b"nbrq")] = KIND_OF[list(b"NBRQ")]
IS_ALPHANUMERIC = np.array([bytes([byte]).isalnum() for byte in range(256)])


@kernel
def _action(state: np.ndarray, origin: int, target: int, promotion: int) -> int:
    """Of a legal move."""
    mirror = mirror_of(np.int64(state[SIDE]))
    promotes = abs(state[origin]) == PAWN and (target ^ mirror) >> 3 == 7
    if promotes != (promotion != EMPTY) or promotion in (PAWN, KING):
        return ILLEGAL
    return int(ACTIONS[origin ^ mirror, target ^ mirror, EMPTY if promotion == QUEEN else promotion])


@kernel
def _castling(state: np.ndarray, step: int) -> int:
    king = np.int64(state[KINGS + player_of(np.int64(state[SIDE]))])
    if king & 7 != 4 or not is_legal(state, king, king + 2 * step):
        return ILLEGAL
    return _action(state, king, king + 2 * step, EMPTY)


@kernel
def _only_move(state: np.ndarray, kind: int, file: int, rank: int, target: int, promotion: int) -> int:
    side, found = np.int64(state[SIDE]), NOWHERE
    if file != ANY and rank != ANY:
        origin = 8 * rank + file
        if (
            state[origin] == side * KING
            and state[target] == side * ROOK
            and target >> 3 == rank
            and target & 7 in (0, 7)
        ):
            return _castling(state, np.sign(target - origin))  # as programs for Chess960 write it
        kind = state[origin] * side if kind == EMPTY else kind
    elif kind == EMPTY:
        kind, file = PAWN, target & 7 if file == ANY else file
    for origin in range(SQUARES):
        fits = state[origin] == side * kind and file in (ANY, origin & 7) and rank in (ANY, origin >> 3)
        if fits and is_legal(state, origin, target):
            if found != NOWHERE:
                return AMBIGUOUS
            found = origin
    return ILLEGAL if found == NOWHERE else _action(state, found, target, promotion)


@kernel
def _length_without_marks(word: np.ndarray) -> int:
    """Marks such as +, !? and e.p."""
    end = len(word)
    while end and not IS_ALPHANUMERIC[word[end - 1]]:
        end -= 1
    if end >= 2 and word[end - 1] == LOWER_P:
        before = end - 3 if end >= 3 and word[end - 2] == DOT else end - 2
        end = before if word[before] == LOWER_E else end
    while end and not IS_ALPHANUMERIC[word[end - 1]]:
        end -= 1
    return end


@kernel
def action_of(state: np.ndarray, whole: np.ndarray) -> int:
    """The action that a word names, or one of the negative codes."""
    if len(whole) == 2 and ((whole[0] == DASH and whole[1] == DASH) or (whole[0] == UPPER_Z and whole[1] == ZERO)):
        return NULL_MOVE
    word, rings, dashes, digits = whole[: _length_without_marks(whole)], 0, 0, 0
    for letter in word:
        rings += letter in (UPPER_O, LOWER_O, ZERO)
        dashes += letter == DASH
        digits += ZERO <= letter <= NINE
    if rings >= 2 and rings + dashes == len(word):
        return _castling(state, 1 if rings == 2 else -1) if rings < 4 else NULL_MOVE
    if len(word) < 2 or digits == len(word):  # a glyph, N for a novelty, or a move's number without its dot
        return REMARK
    kind, promotion = KIND_OF[word[0]], PROMOTION_OF[word[-1]]
    file, rank, target_file, target_rank = ANY, ANY, ANY, ANY
    for letter in word[np.int64(kind != EMPTY) : len(word) - np.int64(promotion != EMPTY)]:
        if LOWER_A <= letter <= LOWER_H and file == ANY:
            file, target_file = target_file, int(letter) - LOWER_A
            rank, target_rank = target_rank, ANY
        elif ONE <= letter <= EIGHT and target_rank == ANY:
            target_rank = int(letter) - ONE
        elif letter not in (LOWER_X, DASH, COLON, EQUALS, SLASH):
            return UNREADABLE
    if ANY in (target_file, target_rank):
        return UNREADABLE
    return _only_move(state, kind, file, rank, 8 * target_rank + target_file, promotion)


@kernel
def read_game(state: np.ndarray, text: np.ndarray, actions: np.ndarray, no_room: np.ndarray) -> tuple[int, int, float]:
    """Play the words of `text` on `state`, into `actions`. `no_room` is an empty array of bools.

    It returns their number and, if one fails, where it starts and its code; otherwise -1 and the result or NaN.
    """
    count, start = 0, 0
    for end in range(len(text) + 1):
        if end < len(text) and text[end] != SPACE:
            continue
        action = action_of(state, text[start:end])
        if action >= 0:
            make_move(state, action)
            actions[count] = action
            count += 1
        elif action != REMARK:
            return count, start, float(action)
        start = end + 1
    return count, -1, np.nan if mark_legal(state, no_room) else result_without_moves(state)

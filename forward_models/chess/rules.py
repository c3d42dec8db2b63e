"""The rules of chess, as kernels.

A state is a row of int16: the 64 squares from a1 to h8, and then the fields that are named below. A square holds
its piece's kind, negative for Black. An action is a move as its mover sees it, so Black's e7e5 is White's e2e4.
"""

import numpy as np

from forward_models.kernels import kernel

EMPTY, PAWN, KNIGHT, BISHOP, ROOK, QUEEN, KING = range(7)
WHITE, BLACK = 1, -1
NOWHERE = -1
SQUARES = 64
MIRROR = 56  # a square XOR this is the same square as the other side sees it

SIDE = SQUARES  # to move
CASTLING = 65  # a bit for each corner in CORNERS
EN_PASSANT = 66  # the square, only if the capture is legal: otherwise a repetition would be missed
QUIET = 67  # half-moves since a capture or a pawn's move
MOVE_NUMBER = 68
REVERSIBLE = 69  # how many of the latest half-moves were made from positions that can occur again
REPEATS = 70  # how often the position has stood before
CAPTURED = 71  # the kind that the last move took
KINGS = 72  # White's square, then Black's
RATINGS = 74  # White's, then Black's; 0 if unknown
HISTORY = 76  # the latest half-moves, the last one first, as origin × 64 + target; 0 for none
FIFTY_MOVES = 100
WIDTH = HISTORY + FIFTY_MOVES

CORNERS = (7, 0, 63, 56)  # in the order of FEN's KQkq
HOMES = (4, 4, 60, 60)  # of their kings
_STEPS = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -1), (-1, 1), (-1, -1))  # files and ranks; straight ones first
_JUMPS = ((1, 2), (2, 1), (2, -1), (1, -2), (-1, -2), (-2, -1), (-2, 1), (-1, 2))
STRAIGHT_RAYS = 4


def _reached(square: int, offsets: list[tuple[int, int]]) -> list[int]:
    places = [(square % 8 + files, square // 8 + ranks) for files, ranks in offsets]
    found = [file + 8 * rank for file, rank in places if 0 <= file < 8 and 0 <= rank < 8]
    return found + [NOWHERE] * (len(offsets) + 1 - len(found))


# Each list of squares ends with NOWHERE.
RAYS = np.array(
    [[_reached(square, [(f * n, r * n) for n in range(1, 8)]) for f, r in _STEPS] for square in range(SQUARES)], np.int8
)
JUMPS = np.array([_reached(square, list(_JUMPS)) for square in range(SQUARES)], np.int8)


def _moves_from(origin: int) -> list[tuple[int, int, int]]:
    """A pawn that reaches the last rank becomes a queen, unless the move names another piece."""
    targets = sorted(set(RAYS[origin].ravel().tolist() + JUMPS[origin].tolist()) - {NOWHERE})
    promoting = [target for target in targets if origin // 8 == 6 and target // 8 == 7 and abs(target - origin - 8) < 2]
    lesser = [(origin, target, kind) for target in promoting for kind in (KNIGHT, BISHOP, ROOK)]
    return [(origin, target, EMPTY) for target in targets] + lesser


# Data sets and networks hold these numbers, so their order must stay.
MOVES = np.array([move for origin in range(SQUARES) for move in _moves_from(origin)], np.int8)
ORIGIN, TARGET, PROMOTION = range(3)
NUM_ACTIONS = len(MOVES)
FIRST_ACTION = np.searchsorted(MOVES[:, ORIGIN], np.arange(SQUARES + 1))
ACTIONS = np.full((SQUARES, SQUARES, QUEEN), NOWHERE, np.int16)  # by origin, target and promotion
ACTIONS[tuple(MOVES.T)] = np.arange(NUM_ACTIONS)


@kernel
def mirror_of(side: int) -> int:
    return 0 if side == WHITE else MIRROR


@kernel
def player_of(side: int) -> int:
    return 0 if side == WHITE else 1


@kernel
def slides(kind: int, ray: int) -> bool:
    return kind == QUEEN or kind == (ROOK if ray < STRAIGHT_RAYS else BISHOP)


@kernel
def is_attacked(state: np.ndarray, square: int, side: int) -> bool:
    """By a piece of `side`."""
    for other in JUMPS[square]:
        if other == NOWHERE:
            break
        if state[other] == side * KNIGHT:
            return True
    for ray in range(8):
        for distance in range(8):
            other = RAYS[square, ray, distance]
            if other == NOWHERE:
                break
            kind = state[other] * side
            if kind == EMPTY:
                continue
            if slides(kind, ray) or (distance == 0 and kind == KING):
                return True
            if distance == 0 and kind == PAWN and ray >= STRAIGHT_RAYS and (square - other) * side > 0:
                return True
            break
    return False


@kernel
def is_in_check(state: np.ndarray, side: int) -> bool:
    return is_attacked(state, np.int64(state[KINGS + player_of(side)]), -side)


@kernel
def _may_castle(state: np.ndarray, origin: int, target: int) -> bool:
    """Whether the king would arrive in check is asked of every move."""
    side, step = np.int64(state[SIDE]), 1 if target > origin else -1
    corner = 2 * player_of(side) + (step < 0)
    if not state[CASTLING] >> corner & 1:
        return False
    for square in range(origin + step, CORNERS[corner], step):
        if state[square] != EMPTY:
            return False
    return not (is_attacked(state, origin, -side) or is_attacked(state, origin + step, -side))


@kernel
def _can_reach(state: np.ndarray, origin: int, target: int) -> bool:
    side = np.int64(state[SIDE])
    kind = state[origin] * side
    if kind <= EMPTY or state[target] * side > EMPTY:
        return False
    files, ranks = (target & 7) - (origin & 7), (target >> 3) - (origin >> 3)
    if kind == PAWN:
        if files:
            return abs(files) == 1 and ranks == side and (state[target] != EMPTY or target == state[EN_PASSANT])
        is_home = (origin ^ mirror_of(side)) >> 3 == 1
        leaps = is_home and ranks == 2 * side and state[origin + 8 * side] == EMPTY
        return state[target] == EMPTY and (ranks == side or leaps)
    if kind == KNIGHT:
        return abs(files * ranks) == 2
    if kind == KING:
        return max(abs(files), abs(ranks)) == 1 or (
            not ranks and abs(files) == 2 and _may_castle(state, origin, target)
        )
    if not ((kind != BISHOP and not (files and ranks)) or (kind != ROOK and abs(files) == abs(ranks))):
        return False
    step = np.sign(files) + 8 * np.sign(ranks)
    square = origin + step
    while square != target and state[square] == EMPTY:
        square += step
    return square == target


@kernel
def _victim_square(state: np.ndarray, origin: int, target: int) -> int:
    if target == state[EN_PASSANT] and abs(state[origin]) == PAWN:
        return target - 8 * state[SIDE]
    return target


@kernel
def is_legal(state: np.ndarray, origin: int, target: int) -> bool:
    """It tries the move on the board and takes it back, so no other thread may be reading this state."""
    if not _can_reach(state, origin, target):
        return False
    side, piece, captured_on = np.int64(state[SIDE]), state[origin], _victim_square(state, origin, target)
    king = target if abs(piece) == KING else np.int64(state[KINGS + player_of(side)])
    victim = state[captured_on]
    state[origin] = state[captured_on] = EMPTY
    state[target] = piece
    safe = not is_attacked(state, king, -side)
    state[target] = EMPTY
    state[origin], state[captured_on] = piece, victim
    return safe


@kernel
def mark_legal(state: np.ndarray, legal: np.ndarray) -> int:
    """Return how many actions are legal. With an empty `legal`, stop at the first."""
    side, count = np.int64(state[SIDE]), 0
    mirror = mirror_of(side)
    legal[:] = False
    for seen in range(SQUARES):
        origin = seen ^ mirror
        kind = state[origin] * side
        if kind <= EMPTY:
            continue
        for action in range(FIRST_ACTION[seen], FIRST_ACTION[seen + 1]):
            fits = kind == PAWN or MOVES[action, PROMOTION] == EMPTY
            if fits and is_legal(state, origin, MOVES[action, TARGET] ^ mirror):
                if not len(legal):
                    return 1
                legal[action] = True
                count += 1
    return count


@kernel
def allow_en_passant(state: np.ndarray, square: int) -> None:
    """If the side to move can really capture there."""
    side = np.int64(state[SIDE])
    state[EN_PASSANT] = square
    for origin in (square - 8 * side - 1, square - 8 * side + 1):
        if state[origin] == side * PAWN and is_legal(state, origin, square):
            return
    state[EN_PASSANT] = NOWHERE


@kernel
def make_move(state: np.ndarray, action: int) -> None:
    """All but the history, which `remember` keeps."""
    side = np.int64(state[SIDE])
    mirror = mirror_of(side)
    origin, target = MOVES[action, ORIGIN] ^ mirror, MOVES[action, TARGET] ^ mirror
    kind, captured_on = state[origin] * side, _victim_square(state, origin, target)
    rights, had_en_passant = state[CASTLING], state[EN_PASSANT] != NOWHERE
    state[CAPTURED] = abs(state[captured_on])
    state[origin] = state[captured_on] = EMPTY
    state[target] = side * kind
    if kind == PAWN and MOVES[action, TARGET] >> 3 == 7:
        state[target] = side * (QUEEN if MOVES[action, PROMOTION] == EMPTY else MOVES[action, PROMOTION])
    if kind == KING:
        state[KINGS + player_of(side)] = target
        if abs(target - origin) == 2:
            state[CORNERS[2 * player_of(side) + (target < origin)]] = EMPTY
            state[(origin + target) // 2] = side * ROOK
    for corner in range(4):
        if origin == HOMES[corner] or origin == CORNERS[corner] or target == CORNERS[corner]:
            state[CASTLING] &= ~(1 << corner)
    is_quiet = kind != PAWN and state[CAPTURED] == EMPTY
    state[QUIET] = min(state[QUIET] + 1, 9999) if is_quiet else 0
    can_recur = is_quiet and state[CASTLING] == rights and not had_en_passant
    state[REVERSIBLE] = min(state[REVERSIBLE] + 1, FIFTY_MOVES) if can_recur else 0
    state[MOVE_NUMBER] += side == BLACK
    state[SIDE], state[EN_PASSANT] = -side, NOWHERE
    if kind == PAWN and abs(target - origin) == 16:
        allow_en_passant(state, (origin + target) // 2)


@kernel
def remember(state: np.ndarray, action: int, board: np.ndarray) -> None:
    """After `make_move`: note the move, and count this position's earlier times by taking moves back on `board`."""
    mirror = mirror_of(-np.int64(state[SIDE]))
    for field in range(WIDTH - 1, HISTORY, -1):
        state[field] = state[field - 1]
    state[HISTORY] = (MOVES[action, ORIGIN] ^ mirror) * SQUARES + (MOVES[action, TARGET] ^ mirror)
    state[REPEATS], differing = 0, 0
    for square in range(SQUARES):
        board[square] = state[square]
    for ago in range(state[REVERSIBLE]):
        origin, target = divmod(np.int64(state[HISTORY + ago]), SQUARES)
        differing -= int(board[origin] != state[origin]) + int(board[target] != state[target])
        board[origin], board[target] = board[target], EMPTY
        differing += int(board[origin] != state[origin]) + int(board[target] != state[target])
        if ago % 2 and not differing:
            state[REPEATS] += 1


@kernel
def _nobody_can_mate(state: np.ndarray) -> bool:
    """Besides the kings there is only one knight, or there are only bishops on squares of one colour."""
    knights, colours = 0, 0
    for square in range(SQUARES):
        kind = abs(state[square])
        if kind in (PAWN, ROOK, QUEEN):
            return False
        if kind == KNIGHT:
            knights += 1
        if kind == BISHOP:
            colours |= 1 << ((square + (square >> 3)) & 1)
    return knights + (colours & 1) + (colours >> 1) <= 1


@kernel
def result_without_moves(state: np.ndarray) -> float:
    side = np.int64(state[SIDE])
    return float(-side) if is_in_check(state, side) else 0.0


@kernel
def is_drawn(state: np.ndarray) -> bool:
    """With moves left to play. A draw that can be claimed counts as claimed."""
    return state[QUIET] >= FIFTY_MOVES or state[REPEATS] >= 2 or _nobody_can_mate(state)


@kernel
def play(states: np.ndarray, actions: np.ndarray, board: np.ndarray) -> None:
    for number in range(len(states)):
        make_move(states[number], actions[number])
        remember(states[number], actions[number], board)


@kernel
def judge(states: np.ndarray, legal: np.ndarray, results: np.ndarray) -> None:
    for number in range(len(states)):
        state = states[number]
        if not mark_legal(state, legal[number]):
            results[number] = result_without_moves(state)
        else:
            results[number] = 0 if is_drawn(state) else np.nan

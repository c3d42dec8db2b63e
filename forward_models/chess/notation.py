"""Positions as FEN and as diagrams, and moves in the notations of PGN and of UCI."""

import re

import numpy as np

from forward_models.chess import rules
from forward_models.chess.rules import BLACK, EMPTY, KING, NOWHERE, PAWN, QUEEN, ROOK, SQUARES, WHITE
from forward_models.protocol import Unusable

START = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1"
LETTERS = ".PNBRQKkqrbnp"  # by piece, so Black's count from the end
RIGHTS = "KQkq"
NO_ROOM = np.empty(0, bool)
BAD_FEN, CHESS_960 = "impossible FEN", "the variant Chess960"
_FEN = re.compile(
    r"(?P<board>[1-8pnbrqkPNBRQK/]{15,71}) (?P<side>[wbWB])(?: (?P<rights>-|[KQkqA-Ha-h]{1,4}))?"
    r"(?: (?P<passant>-|[a-h][1-8]))?(?: (?P<quiet>\d{1,4}))?(?: (?P<number>\d{1,4}))?"
)


def square_name(square: int) -> str:
    return f"{'abcdefgh'[square % 8]}{square // 8 + 1}"


def from_fen(text: str) -> np.ndarray:
    """Rights that the position rules out are dropped, since editors often leave them in."""
    fields = _FEN.fullmatch(" ".join(text.split()))
    ranks = re.sub("[1-8]", lambda run: "." * int(run[0]), fields["board"]).split("/") if fields else []
    if fields is None or [len(rank) for rank in ranks] != [8] * 8:
        raise Unusable("unreadable FEN", text[:100])
    state = np.zeros(rules.WIDTH, np.int16)
    places = np.array([LETTERS.index(letter) for letter in "".join(reversed(ranks))])
    state[:SQUARES] = np.where(places > KING, places - len(LETTERS), places)
    side = state[rules.SIDE] = WHITE if fields["side"] in "wW" else BLACK
    state[rules.QUIET], state[rules.MOVE_NUMBER] = int(fields["quiet"] or 0), max(int(fields["number"] or 1), 1)
    state[rules.EN_PASSANT] = NOWHERE
    _find_kings(state, text)
    _grant_castling(state, (fields["rights"] or "").strip("-"))
    if (passed := fields["passant"] or "-") != "-":
        square = "abcdefgh".index(passed[0]) + 8 * (int(passed[1]) - 1)
        on_its_rank = (square ^ rules.mirror_of(side)) // 8 == 5
        if on_its_rank and state[square - 8 * side] == -side * PAWN and state[square] == EMPTY:
            rules.allow_en_passant(state, square)
    return state


def _find_kings(state: np.ndarray, text: str) -> None:
    board = state[:SQUARES]
    kings = [np.flatnonzero(board == side * KING) for side in (WHITE, BLACK)]
    if [len(found) for found in kings] != [1, 1]:
        raise Unusable(BAD_FEN, f"each side needs one king in {text[:100]}")
    state[rules.KINGS : rules.KINGS + 2] = np.concatenate(kings)
    if (np.abs(board.reshape(8, 8)[[0, 7]]) == PAWN).any():
        raise Unusable(BAD_FEN, f"a pawn is on the first or last rank in {text[:100]}")
    if rules.is_in_check(state, -int(state[rules.SIDE])):
        raise Unusable(BAD_FEN, f"the side that has just moved is in check in {text[:100]}")


def _grant_castling(state: np.ndarray, claimed: str) -> None:
    for corner, letter in enumerate(RIGHTS):
        side = WHITE if letter.isupper() else BLACK
        at_home = state[rules.HOMES[corner]] == side * KING and state[rules.CORNERS[corner]] == side * ROOK
        if at_home and (letter in claimed or "HAha"[corner] in claimed):
            state[rules.CASTLING] |= 1 << corner
    board = np.abs(state[:SQUARES]).reshape(8, 8)
    is_a_start = (board[[1, 6]] == PAWN).all() and board[0].all() and (board[0] == board[7]).all()
    is_shuffled = is_a_start and board[0].tolist() != [LETTERS.index(letter) for letter in "RNBQKBNR"]
    names_files = not set(claimed) <= set(RIGHTS)
    if (claimed and is_shuffled) or (names_files and int(state[rules.CASTLING]).bit_count() < len(claimed)):
        raise Unusable(CHESS_960)


def _ranks(state: np.ndarray) -> list[str]:
    return ["".join(LETTERS[piece] for piece in rank) for rank in state[:SQUARES].reshape(8, 8)[::-1].tolist()]


def to_fen(state: np.ndarray) -> str:
    board = re.sub(r"\.+", lambda run: str(len(run[0])), "/".join(_ranks(state)))
    rights = "".join(letter for corner, letter in enumerate(RIGHTS) if state[rules.CASTLING] >> corner & 1)
    passed = "-" if state[rules.EN_PASSANT] == NOWHERE else square_name(int(state[rules.EN_PASSANT]))
    side = "w" if state[rules.SIDE] == WHITE else "b"
    return f"{board} {side} {rights or '-'} {passed} {state[rules.QUIET]} {state[rules.MOVE_NUMBER]}"


def diagram(state: np.ndarray) -> str:
    rows = [f"{8 - row} {' '.join(rank)}" for row, rank in enumerate(_ranks(state))]
    return "\n".join([*rows, "  a b c d e f g h"])


def _parts(state: np.ndarray, action: int) -> tuple[int, int, str]:
    """Its origin, its target, and the letter of the piece that it promotes to."""
    origin, target, promotion = rules.MOVES[action].tolist()
    mirror = rules.mirror_of(int(state[rules.SIDE]))
    promotes = abs(state[origin ^ mirror]) == PAWN and target // 8 == 7
    return origin ^ mirror, target ^ mirror, LETTERS[promotion or QUEEN] if promotes else ""


def uci_name(state: np.ndarray, action: int) -> str:
    origin, target, promotion = _parts(state, action)
    return f"{square_name(origin)}{square_name(target)}{promotion.lower()}"


def san_name(state: np.ndarray, action: int) -> str:
    """Standard algebraic notation."""
    state = state.copy()
    name = _without_check(state, *_parts(state, action))
    rules.make_move(state, action)
    if rules.is_in_check(state, int(state[rules.SIDE])):
        return name + ("+" if rules.mark_legal(state, NO_ROOM) else "#")
    return name


def _without_check(state: np.ndarray, origin: int, target: int, promotion: str) -> str:
    kind, file, rank = abs(int(state[origin])), square_name(origin)[0], square_name(origin)[1]
    if kind == KING and abs(target - origin) == 2:
        return "O-O" if target > origin else "O-O-O"
    if kind == PAWN:
        capture = f"{file}x" if (target - origin) % 8 else ""
        return f"{capture}{square_name(target)}{f'={promotion}' if promotion else ''}"
    alike = np.flatnonzero(state[:SQUARES] == state[origin]).tolist()
    rivals = [square_name(other) for other in alike if other != origin and rules.is_legal(state, other, target)]
    if not rivals:
        hint = ""
    elif all(rival[0] != file for rival in rivals):
        hint = file
    else:
        hint = rank if all(rival[1] != rank for rival in rivals) else file + rank
    return f"{LETTERS[kind]}{hint}{'x' if state[target] else ''}{square_name(target)}"

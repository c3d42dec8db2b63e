"""Chess for search, self-play and records."""

from typing import Any

import numpy as np

from forward_models.chess import HIGHEST_RATING, notation, planes, reading, rules
from forward_models.chess.rules import MIRROR, MOVES, SIDE, SQUARES, WHITE
from forward_models.games.base import (
    AFTER_THE_END,
    ILLEGAL_MOVE,
    Augmented,
    BatchedGame,
    Choices,
    Played,
    Positions,
    Rows,
)
from forward_models.protocol import ForwardModelError, Unusable

# Shares of the training positions. A network must do without: a player need name no rating, and a FEN has no past.
WITHOUT_RATINGS, WITHOUT_HISTORY = 0.1, 0.03
_REASONS = {
    reading.UNREADABLE: "unreadable move",
    reading.ILLEGAL: ILLEGAL_MOVE,
    reading.AMBIGUOUS: "ambiguous move",
    reading.NULL_MOVE: "null move",
}
_FIGURINES = str.maketrans("♔♕♖♗♘♙♚♛♜♝♞♟×–‑", "KQRBNPKQRBNPx--")


class ChessState:
    """A position of chess, with the moves that led to it and the players' ratings."""

    def __init__(self, row: np.ndarray) -> None:
        self.row = row

    @property
    def board(self) -> np.ndarray:
        """[8, 8] with a8 first: 1 to 6 for White's pawn, knight, bishop, rook, queen and king, negative for Black's."""
        return self.row[:SQUARES].reshape(8, 8)[::-1].copy()

    @property
    def mover(self) -> int:
        return int(self.row[SIDE] != WHITE)

    def fen(self) -> str:
        return notation.to_fen(self.row)

    def __repr__(self) -> str:
        return f"ChessState({self.fen()!r})"

    def __str__(self) -> str:
        return notation.diagram(self.row)


class Chess(BatchedGame):
    """White is player 0. A draw by repetition or by fifty moves ends a game, but a record may play on."""

    name, num_actions, observation_shape = "chess", rules.NUM_ACTIONS, (planes.PLANES, 8, 8)
    max_moves = 12_000  # the fifty-move rule allows no more
    sides = ("white", "black")
    variants = ("standard", "normal", "classical", "orthodox", "from position", "fromposition")
    takes_ranks = True
    move_points = np.column_stack([MOVES[:, :2] ^ MIRROR, np.maximum(MOVES[:, rules.PROMOTION] - rules.PAWN, 0)])

    def __init__(self) -> None:
        self._first = notation.from_fen(notation.START)[None]

    def initial(self, count: int) -> np.ndarray:
        return self._first.repeat(count, 0)

    def step(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        rules.play(states := states.copy(), actions.astype(np.int64), np.empty(SQUARES, np.int16))
        return states

    def _judge(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        legal, results = np.empty((len(states), self.num_actions), bool), np.empty(len(states), np.float32)
        rules.judge(states.copy(), legal, results)
        return legal, results

    def look(self, states: np.ndarray) -> Positions:
        legal, results = self._judge(states)
        obs = np.zeros((len(states), planes.PLANES, SQUARES), np.float32)
        planes.encode(np.ascontiguousarray(states), legal, obs)
        movers = (states[:, SIDE] != WHITE).astype(np.int64)
        return Positions(obs.reshape(-1, *self.observation_shape), legal, movers, results)

    def with_ranks(self, states: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        states = states.copy()
        states[:, rules.RATINGS : rules.RATINGS + 2] = np.nan_to_num(ranks).clip(0, HIGHEST_RATING)
        return states

    def store(self, states: np.ndarray, obs: np.ndarray) -> np.ndarray:
        return states

    @property
    def augments(self) -> bool:
        return True

    def augment(self, stored: np.ndarray, targets: Rows, draws: np.ndarray) -> Augmented:
        """Castling leaves it no symmetry."""
        states = stored.copy()
        states[draws < WITHOUT_RATINGS, rules.RATINGS : rules.RATINGS + 2] = 0
        states[np.abs(draws - WITHOUT_RATINGS) < WITHOUT_HISTORY / 2, rules.HISTORY :] = 0  # half of them have ratings
        return Augmented(self.look(states).obs, targets, np.zeros(len(states), np.int64))

    def point_sources(self, seen: Positions, symmetry: np.ndarray) -> np.ndarray:
        return np.arange(SQUARES) ^ (MIRROR * seen.mover[:, None])

    def render(self, states: np.ndarray) -> str:
        return notation.diagram(states[0])

    def choices(self, states: np.ndarray) -> Choices:
        legal, results = self._judge(states[:1])
        actions = np.flatnonzero(legal[0]).tolist()
        return Choices(int(states[0, SIDE] != WHITE), actions, np.nan if actions else float(results[0]))

    def action_name(self, states: np.ndarray, action: int) -> str:
        return notation.san_name(states[0], action)

    def action_named(self, states: np.ndarray, name: str, actions: list[int]) -> int | None:
        word = np.frombuffer(name.strip().translate(_FIGURINES).encode(errors="replace"), np.uint8)
        action = reading.action_of(states[0].copy(), word)
        return action if action >= 0 else None

    def set_up(self, position: str) -> tuple[np.ndarray, str]:
        fen = notation.to_fen(state := notation.from_fen(position))
        return state[None], "" if fen == notation.START else fen

    def read_names(self, states: np.ndarray, names: bytes) -> Played:
        if not names.isascii():
            names = names.decode(errors="replace").translate(_FIGURINES).encode()
        state, actions = states[0].copy(), np.empty(len(names) // 2, np.int32)
        count, failed_at, ending = reading.read_game(state, np.frombuffer(names, np.uint8), actions, notation.NO_ROOM)
        if failed_at >= 0:
            word = names[failed_at : failed_at + 20].split()[0].decode(errors="replace")
            reason = _REASONS[int(ending)] if rules.mark_legal(state, notation.NO_ROOM) else AFTER_THE_END
            raise Unusable(reason, f"move {state[rules.MOVE_NUMBER]}, {word}")
        movers = np.zeros(count, np.int8)
        movers[int(states[0, SIDE] == WHITE) :: 2] = 1
        return Played(actions[:count], movers, ending)

    def own_state(self, states: np.ndarray) -> ChessState:
        return ChessState(states[0])

    def from_own_state(self, state: Any) -> np.ndarray:
        """Also from a FEN, or from a board of python-chess."""
        if isinstance(state, ChessState):
            return state.row[None]
        if hasattr(state, "move_stack"):
            if state.chess960 or state.uci_variant != "chess":
                raise ForwardModelError("this board is of a variant, and Moyo plays standard chess")
            return self.after([move.uci() for move in state.move_stack], self.from_own_state(state.root().fen()))
        if not isinstance(state, str):
            raise ForwardModelError(f"a state of chess is a record's state or a FEN, not a {type(state).__name__}")
        try:
            return self.set_up(state)[0]
        except Unusable as reason:
            raise ForwardModelError(str(reason)) from None

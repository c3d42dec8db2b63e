"""A game under way."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from forward_models.go import ladders, planes, playouts, proofs, referee, rules, seki
from forward_models.go.features import Features
from forward_models.go.rules import BLACK, COLOUR, EMPTY, POINT, TAKEN_BY, WHITE
from forward_models.go.scoring import Scoring
from forward_models.go.terms import TERMS, handicap_of, terms_of

MAX_ROWS = rules.NEVER - 1
PLAYOUTS = 100
SURE = 0.9  # of the playouts' mean
# A network's share beside the playouts, and how well it must know the points of which they are sure to earn that.
SHARES, AGREEMENTS = (0.25, 0.7), (0.98, 0.995)
LOW_LINES = 3  # on which a second stone is often added to a sacrifice
DOUBT = 0.3  # points that a chain must expect to keep: players who have passed take a doubtful stone for dead


class Outcome(NamedTuple):
    """Arrays by point."""

    dead: np.ndarray
    certainty: np.ndarray  # from -1 to 1, how far the playouts agree with the scoring; 0 on neutral points
    margin: float  # Black's, by the board's way of scoring


def _trust(predicted: np.ndarray, played_out: np.ndarray) -> float:
    """A network that doubts what is plain is worse than playouts at what is not. A good one is better."""
    is_plain = np.abs(played_out) > SURE
    agreement = np.mean(predicted[is_plain] * np.sign(played_out[is_plain])) if is_plain.any() else 0
    return float(np.interp(agreement, AGREEMENTS, SHARES))


class Board:
    """All its state is the table of `stones` that rules.py describes. A move is a point, and size² is the pass."""

    def __init__(self, size: int, komi: float = 0.0, setup: Iterable[tuple[int, int]] = ()) -> None:
        self.size, self.komi, self.pass_move = size, komi, size * size
        self.stones = np.array([(*stone, rules.NEVER) for stone in setup], np.int16).reshape(-1, 3)
        self.setup = len(self.stones)
        self.first: int | None = None  # the colour that begins, where a record names it
        self.scoring = Scoring()
        self._cells = planes.point_cells(size)[:-1]
        self._reader = ladders.reader(np.empty(rules.CELLS, np.int32))

    @property
    def moves(self) -> np.ndarray:
        return self.stones[self.setup :]

    @property
    def mover(self) -> int:
        """Whose turn it is, if the sides alternate. After a handicap, White begins."""
        if len(self.moves):
            return -int(self.moves[-1, COLOUR])
        return self.first or (WHITE if self.setup and (self.stones[:, COLOUR] == BLACK).all() else BLACK)

    @property
    def handicap(self) -> int:
        return handicap_of(self.stones, self.setup, self.size)

    @property
    def area_komi(self) -> float:
        """The komi that gives about the same result when counting area, in which each handicap stone is a point."""
        return self.komi + self.scoring.area_bonus(self.handicap)

    def after(self, ply: int) -> "Board":
        """A copy, with only so many of the moves."""
        board = Board(self.size, self.komi)
        board.setup, board.first, board.scoring = self.setup, self.first, self.scoring
        board._become(self.stones[: self.setup + ply].copy())
        return board

    @property
    def passes(self) -> int:
        """How many of the latest moves, up to two, were passes in a row."""
        return int(np.cumprod(self.moves[:-3:-1, POINT] == self.pass_move).sum())

    @property
    def is_over(self) -> bool:
        """Two passes end a game, and so does a length that no sensible one reaches."""
        return self.passes == 2 or len(self.moves) >= 3 * self.size**2

    def play(self, point: int, colour: int) -> None:
        """The point must be empty. Whether the move is legal otherwise is for the caller to ask `verdicts`."""
        self._become(np.concatenate([self.stones, np.array([[point, colour, 0]], np.int16)]))

    def undo(self) -> None:
        self._become(self.stones[:-1].copy())

    def _become(self, stones: np.ndarray) -> None:
        if len(stones) > MAX_ROWS or rules.replay(stones, self.setup, self.size) != rules.NOWHERE:
            raise ValueError("illegal move")
        self.stones = stones

    def verdicts(self, colour: int) -> np.ndarray:
        """For each move, one of referee.py's verdicts."""
        return referee.judge_moves(self.stones, self.setup, colour, self.size, self._reader)

    def allows(self, point: int, colour: int) -> bool:
        """Whether the other side may play so: it may keep only to simple ko."""
        verdict = self.verdicts(colour)[point]
        if verdict == referee.SUICIDE and self.scoring.suicide:
            board, cell = self.laid_out(), int(self._cells[point])
            return any(board[cell + offset] == colour for offset in rules.NEIGHBOURS)
        return bool(verdict >= referee.REPEATS)

    def laid_out(self) -> np.ndarray:
        referee.set_up(self.stones, self.size, self._reader.board)
        return self._reader.board

    def colours(self) -> np.ndarray:
        """By point."""
        return self.laid_out()[self._cells]

    def playouts(self, count: int, random: np.random.Generator) -> np.ndarray:
        """[count, points]: the owners after so many nearly random playouts."""
        self.laid_out()
        return playouts.outcomes(self._reader, self._cells, count, random)

    def outcome(self, predicted: np.ndarray | None = None) -> Outcome:
        """An estimate, the same every time, of how the game stands if it ends here. What is proven overrides it.

        `predicted` is a network's ownership by point, for Black.
        """
        expected = self.playouts(PLAYOUTS, np.random.default_rng(0)).mean(0)
        if predicted is not None:
            trust = _trust(predicted, expected)
            expected = (1 - trust) * expected + trust * predicted
        colours, board = self.colours(), self.laid_out()
        proven = proofs.owners(board, self.scoring.suicide)[self._cells]
        expected = np.where(proven, proven, expected)
        supposed = np.zeros(rules.CELLS, bool)
        supposed[self._cells] = (colours != EMPTY) & (
            colours * referee.chain_sums(self._reader, self._cells, expected) < DOUBT
        )
        dead = proofs.really_dead(board, supposed)[self._cells]
        expected = np.where(supposed[self._cells] & ~dead, colours, expected)
        owners, margin = self.count(dead)
        return Outcome(dead, owners * expected, margin)

    def seki_liberties(self) -> np.ndarray:
        """By point: the liberties that the sides of a seki share, where either would put itself in atari."""
        found = np.logical_and(*(self.verdicts(colour)[:-1] == referee.SELF_ATARI for colour in (BLACK, WHITE)))
        board = self.laid_out()
        found[found] = [proofs.is_in_seki(board, cell) for cell in self._cells[found].tolist()]
        return found

    def dead_ladders(self, colour: int) -> np.ndarray:
        """By point: where `colour` would run on in a ladder that does not work."""
        self.laid_out()
        proofs.mark_dead_ladders(self._reader, colour, stones := np.zeros(rules.CELLS, np.int32))
        is_high = np.zeros((self.size, self.size), bool)
        is_high[LOW_LINES:-LOW_LINES, LOW_LINES:-LOW_LINES] = True
        return stones[self._cells] > np.where(is_high.ravel(), 0, 1)

    def count(self, dead: np.ndarray) -> tuple[np.ndarray, float]:
        """The owner of each point and Black's lead, once these stones are taken off."""
        colours, board = self.colours(), self.laid_out()
        board[self._cells[dead]] = EMPTY
        owners = referee.areas(board)[self._cells]
        if self.scoring.taxes_seki:
            shape = self.size, self.size
            owners[seki.eyes_in_seki(board[self._cells].reshape(shape), owners.reshape(shape)).ravel()] = EMPTY
        if not self.scoring.territory:
            passers = self.moves[self.moves[:, POINT] == self.pass_move, COLOUR]
            button = 0.5 * self.scoring.button * (passers[0] if len(passers) else self.mover)
            return owners, float(owners.sum() + button - self.area_komi)
        captured = self.stones[self.stones[:, TAKEN_BY] != rules.NEVER, COLOUR]
        points = owners[dead | (colours == EMPTY)].sum() - colours[dead].sum() - captured.sum()
        return owners, float(points - self.komi - self.scoring.bonus(self.handicap))


def encode(
    features: Features,
    boards: Sequence[Board],
    movers: Sequence[int],
    rank: int,
    komi: float | None = None,
    rank_gap: float = 0,
) -> np.ndarray:
    """The planes of each board, for the colour that is to move on it."""
    size = boards[0].size
    # As in a record, the row after a position tells whose move it is.
    stones = np.concatenate([part for board in boards for part in (board.stones, np.zeros((1, 3), np.int16))])
    ends = np.cumsum([len(board.stones) + 1 for board in boards])
    stones[ends - 1, COLOUR] = movers
    positions = [
        (end - len(board.stones) - 1, board.setup, len(board.moves), 0, rank)
        for board, end in zip(boards, ends, strict=True)
    ]
    out = np.empty((len(boards), features.count, size, size), np.float32)
    komis = np.array([board.komi if komi is None else komi for board in boards])
    terms = np.array([terms_of(board.komi, board.scoring, rank_gap) for board in boards], TERMS)
    features.write(stones, np.array(positions, np.int64), komis, terms, out)
    return out


def handicap_points(size: int, count: int) -> list[int]:
    """The fixed placement of GTP 2, section 4.1.1. Empty if the board has none for so many stones."""
    if not 2 <= count <= (0 if size < 7 else 9 if size % 2 and size > 7 else 4):
        return []
    near, middle = 3 if size >= 13 else 2, size // 2
    far = size - 1 - near
    places = [(far, near), (near, far), (near, near), (far, far), (middle, near), (middle, far), (far, middle)]
    places = [*places, (near, middle)][:count]
    if count >= 5 and count % 2:
        places[count - 1 :] = [(middle, middle)]
    return [row * size + column for row, column in places]

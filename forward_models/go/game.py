"""Go for search and self-play: states of a fixed size, on which a move takes the same work early and late."""

from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

import numpy as np

from forward_models.games.base import Augmented, BatchedGame, Choices, Positions, Rows
from forward_models.go import ladders, notation, planes, referee, rules
from forward_models.go.board import Board
from forward_models.go.features import Features
from forward_models.go.ladders import Reader
from forward_models.go.ranks import STRONGEST_AMATEUR
from forward_models.go.referee import ZOBRIST
from forward_models.go.rules import BLACK, CELLS, COLOUR, EMPTY, NEIGHBOURS, NEVER, POINT, TAKEN_BY, cell_at
from forward_models.go.terms import TERMS, terms_of
from forward_models.kernels import allocating_kernel, kernel
from forward_models.protocol import ForwardModelError

# A state is a row of 64-bit words: these, and then the parts of `_State` in their order.
SETUP, LENGTH, LIMIT, HASH = range(4)  # the first three count rows of the table of stones
HEADER = 4
SHORTS = 4  # 16-bit numbers in a word
MAP_WORDS = -(-CELLS // SHORTS)
UNUSED = 0  # in the hash set; it is also the hash of the empty board, to which no move can lead


class _State(NamedTuple):
    stones: np.ndarray  # as in a record; the row after the last tells whose move it is
    board: np.ndarray  # by cell
    placed_by: np.ndarray  # by cell, the row of its stone
    seen: np.ndarray  # a hash set of the positions so far


@kernel
def _table_end(limit: int) -> int:
    return HEADER + 3 * (limit // SHORTS + 1)


@allocating_kernel
def _parts(state: np.ndarray) -> _State:
    board = _table_end(state[LIMIT])
    placed_by, seen = board + MAP_WORDS, board + 2 * MAP_WORDS
    stones = state[HEADER:board].view(np.int16).reshape(-1, 3)
    return _State(stones, state[board:placed_by].view(np.int16), state[placed_by:seen].view(np.int16), state[seen:])


@kernel
def _slot(seen: np.ndarray, position: int) -> int:
    """Where the set has this hash, or would put it."""
    slot = position % len(seen)
    while seen[slot] != UNUSED and seen[slot] != position:
        slot = (slot + 1) % len(seen)
    return slot


@kernel
def _lay_out(board: np.ndarray, on: Reader) -> None:
    for cell in range(CELLS):
        on.board[cell] = board[cell]


@allocating_kernel
def _play(states: np.ndarray, actions: np.ndarray, size: int, on: Reader) -> None:
    for number in range(len(states)):
        state, point = states[number], actions[number]
        (stones, board, placed_by, seen), row = _parts(state), state[LENGTH]
        if row >= state[LIMIT] or not 0 <= point <= size * size:
            raise ValueError("illegal move")
        colour = np.int64(stones[row, COLOUR])
        stones[row, POINT], stones[row, TAKEN_BY], stones[row + 1, COLOUR] = point, NEVER, -colour
        state[LENGTH] += 1
        if point == size * size:
            continue
        cell = cell_at(point // size, point % size)
        _lay_out(board, on)
        height = ladders.play(on, cell, colour, 0)
        if board[cell] != EMPTY or not ladders.trace(on, cell, 1)[1]:
            raise ValueError("illegal move")
        board[cell], placed_by[cell] = colour, row
        state[HASH] ^= ZOBRIST[colour + 1, cell]
        for taken in on.changes[1:height, 0]:
            board[taken], stones[placed_by[taken], TAKEN_BY] = EMPTY, row
            state[HASH] ^= ZOBRIST[1 - colour, taken]
        seen[_slot(seen, state[HASH])] = state[HASH]


@kernel
def _position_after(on: Reader, liberties: np.ndarray, cell: int, colour: int, position: int) -> int:
    """Its hash, or UNUSED for a suicide. The neighbours tell, unless the move captures."""
    breathes = captures = False
    for offset in NEIGHBOURS:
        found, count = on.board[cell + offset], liberties[cell + offset]
        breathes |= (found == EMPTY) | ((found == colour) & (count > 1))
        captures |= (found == -colour) & (count == 1)
    if captures:
        return referee.try_move(on, cell, colour, position)[2]
    return position ^ ZOBRIST[colour + 1, cell] if breathes else UNUSED


@kernel
def _mark_legal(
    on: Reader,
    liberties: np.ndarray,
    seen: np.ndarray,
    position: int,
    colour: int,
    size: int,
    own_eyes: bool,
    out: np.ndarray,
) -> None:
    for row in range(size):
        for column in range(size):
            cell, after = cell_at(row, column), UNUSED
            if on.board[cell] == EMPTY and (own_eyes or not referee.is_eye(on.board, cell, colour)):
                after = _position_after(on, liberties, cell, colour, position)
            out[row * size + column] = after != UNUSED and seen[_slot(seen, after)] == UNUSED


@allocating_kernel
def _judge(states: np.ndarray, size: int, own_eyes: bool, on: Reader) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The legal moves; the colour to move; and where the game has ended, Black's lead in area."""
    legal = np.ones((len(states), size * size + 1), np.bool_)
    colours, leads = np.empty(len(states), np.int64), np.full(len(states), np.nan)
    liberties, marks = np.empty(CELLS, np.int32), np.empty(CELLS, np.int32)
    for number in range(len(states)):
        state = states[number]
        (stones, board, _, seen), row = _parts(state), state[LENGTH]
        colour = colours[number] = np.int64(stones[row, COLOUR])
        _lay_out(board, on)
        rules.count_liberties(on.board, liberties, on.chain, marks)
        _mark_legal(on, liberties, seen, state[HASH], colour, size, own_eyes, legal[number])
        passed = row - state[SETUP] >= 2 and stones[row - 1, POINT] == stones[row - 2, POINT] == size * size
        if passed or row == state[LIMIT]:
            leads[number] = referee.areas(on.board).sum()
    return legal, colours, leads


class GoGame(BatchedGame):
    """Black is player 0, and size² is the pass. Positional superko holds, and area counts with every stone alive.

    A game ends after two passes, or three moves for each point. `look` also bars filling one's own eyes.
    """

    name, sides, takes_ranks = "go", ("black", "white"), True

    def __init__(
        self,
        features: Features,
        size: int,
        komi: float,
        rank: int = STRONGEST_AMATEUR,
        start: Board | None = None,
        rank_gap: float = 0,
    ) -> None:
        """`start` has the handicap stones, and the komi and the rules that a network is told and `board_of` gives."""
        self._features, self.size, self.komi, self._rank = features, size, komi, rank
        self.num_actions, self.observation_shape = size * size + 1, (features.count, size, size)
        self._reader = ladders.reader(np.empty(CELLS, np.int32))
        self.start = start or Board(size, komi)
        self._terms = np.array([terms_of(self.start.komi, self.start.scoring, rank_gap)], TERMS)
        self._first = self.state_of(self.start, self.start.mover)

    def state_of(self, board: Board, colour: int) -> np.ndarray:
        """One state, with `colour` to move. A game that has outrun the limit of moves gets some more."""
        rows, points = len(board.stones), self.size**2
        limit = board.setup + 3 * points * (len(board.moves) // (3 * points) + 1)
        hashes = referee.position_hashes(board.stones, self.size)[board.setup :]
        state = np.zeros(_table_end(limit) + 2 * MAP_WORDS + limit + points, np.int64)
        state[:HEADER] = board.setup, rows, limit, hashes[-1]
        parts, cells = _parts(state), planes.point_cells(self.size)
        parts.stones[:rows], parts.stones[rows, COLOUR] = board.stones, colour
        parts.board[:CELLS] = board.laid_out()
        standing = np.flatnonzero(board.stones[:, TAKEN_BY] == NEVER)
        parts.placed_by[cells[board.stones[standing, POINT]]] = standing
        for position in hashes:
            parts.seen[_slot(parts.seen, position)] = position
        return state[None]

    def board_of(self, state: np.ndarray) -> Board:
        board = self.start.after(0)
        board.stones, board.setup = _parts(state).stones[: state[LENGTH]].copy(), int(state[SETUP])
        return board

    def initial(self, count: int) -> np.ndarray:
        return self._first.repeat(count, 0)

    def step(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        _play(states := states.copy(), actions.astype(np.int64), self.size, self._reader)
        return states

    def look(self, states: np.ndarray) -> Positions:
        legal, colours, leads = _judge(states, self.size, False, self._reader)
        obs = self._planes(states, np.zeros(len(states), int))
        return Positions(obs, legal, (1 - colours) // 2, np.sign(leads - self.komi).astype(np.float32))

    def choices(self, states: np.ndarray) -> Choices:
        """People may fill their eyes, and play on after two passes."""
        legal, colours, leads = _judge(states[:1], self.size, True, self._reader)
        mover = int(colours[0] != BLACK)
        if states[0, LENGTH] == states[0, LIMIT]:
            return Choices(mover, [], float(np.sign(leads[0] - self.komi)))
        return Choices(mover, np.flatnonzero(legal[0]).tolist(), np.nan)

    def record_details(self) -> dict[str, Any]:
        setup = {"setup": self.start.stones[:, POINT].tolist()} if self.start.setup else {}
        return {"board_size": self.size, "komi": self.start.komi, "rules": self.start.scoring.name(), **setup}

    def _planes(self, states: np.ndarray, symmetries: np.ndarray) -> np.ndarray:
        out = np.empty((count := len(states), *self.observation_shape), np.float32)
        if count:
            stones = states[:, HEADER : _table_end(states[0, LIMIT])].copy().view(np.int16).reshape(-1, 3)
            firsts, plies = np.arange(count) * (len(stones) // count), states[:, LENGTH] - states[:, SETUP]
            positions = np.column_stack([firsts, states[:, SETUP], plies, symmetries, np.full(count, self._rank)])
            self._features.write(stones, positions, np.full(count, self.komi), self._terms.repeat(count), out)
        return out

    def store(self, states: np.ndarray, obs: np.ndarray) -> np.ndarray:
        return states[:, : _table_end(self._first[0, LIMIT])]

    @property
    def augments(self) -> bool:
        return True

    def augment(self, stored: np.ndarray, targets: Rows, draws: np.ndarray) -> Augmented:
        images, turned = rules.symmetries(self.size), dict(targets)
        chosen = (draws * len(images)).astype(np.int64)
        for name in targets.keys() & {"policy", "ownership"}:
            turned[name] = np.empty_like(targets[name])
            np.put_along_axis(turned[name], images[chosen, : turned[name].shape[1]], targets[name], 1)
        return Augmented(self._planes(stored, chosen), turned, chosen)

    def final_targets(self, states: np.ndarray) -> Rows:
        cells = planes.point_cells(self.size)[:-1]
        owners = np.array([referee.areas(_parts(state).board[:CELLS].astype(np.int32))[cells] for state in states])
        return {"ownership": owners.astype(np.int8), "score": (owners.sum(1) - self.komi).astype(np.float32)}

    def render(self, states: np.ndarray) -> str:
        return notation.diagram(self.board_of(states[0]))

    def action_name(self, states: np.ndarray, action: int) -> str:
        return notation.vertex(action, self.size)

    def action_named(self, states: np.ndarray, name: str, actions: list[int]) -> int | None:
        with suppress(ValueError):
            if (point := notation.point_of(name.strip(), self.size)) in actions:
                return point
        return None


def without_options() -> NoReturn:
    raise ForwardModelError('Go has its own options and networks: use rl.train(rl.parse_options(game="go"))')

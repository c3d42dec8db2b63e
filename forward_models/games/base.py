"""What search, self-play and records ask of a game: its rules, applied to many states at once."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from forward_models.games.luck import SEEDS
from forward_models.games.symmetries import Symmetries, reordered
from forward_models.protocol import ForwardModelError, Unusable

MAX_MOVES = 5000
NOBODY = -1  # the mover of a move that was not chosen, such as a forced pass
PASSES = ("pass", "pa", "ps", "--")
AFTER_THE_END, ILLEGAL_MOVE = "move after the end", "illegal move"
Rows = dict[str, np.ndarray]


class Positions(NamedTuple):
    """A row for each state. Where no move can be played any more, only `result` and `earned` mean anything."""

    obs: np.ndarray  # float32, as the mover sees it
    legal: np.ndarray  # [states, actions]
    mover: np.ndarray
    result: np.ndarray  # for player 0, and NaN while the game goes on
    earned: np.ndarray | None = None  # [states, players]: so far, and at the end in all. A duel has none.

    @property
    def ongoing(self) -> np.ndarray:
        return np.isnan(self.result)

    def rows(self, chosen: np.ndarray) -> "Positions":
        earned = None if self.earned is None else self.earned[chosen]
        return Positions(self.obs[chosen], self.legal[chosen], self.mover[chosen], self.result[chosen], earned)

    def returns(self) -> np.ndarray:
        """`earned`, for a duel too."""
        if self.earned is not None:
            return self.earned
        return np.where(self.ongoing, 0, self.result)[:, None] * np.array([1, -1], np.float32)

    def played_on(self) -> "Positions":
        """For a position in which somebody asks for a move, although a draw could be claimed."""
        return self._replace(result=np.full(len(self.result), np.nan, np.float32))


class Choices(NamedTuple):
    """What a person may play in one state."""

    mover: int
    actions: list[int]
    result: float  # for player 0 if there are no actions, and otherwise NaN


class Played(NamedTuple):
    """The moves of a record."""

    actions: np.ndarray
    movers: np.ndarray  # a player or NOBODY
    result: float  # for player 0, if no move can follow; otherwise NaN


class Augmented(NamedTuple):
    obs: np.ndarray
    targets: Rows
    symmetry: np.ndarray  # 0 where there was none


class BatchedGame(ABC):
    """States are the rows of an array, which may be copied freely. No method changes the states that it is given."""

    name: str
    num_actions: int
    observation_shape: tuple[int, ...]
    num_players = 2
    is_duel = True  # two players, of whom one loses what the other wins: from -1 to 1, at the end
    is_cooperative = False  # all players have one aim, as a single one has
    has_chance = moves_have_chance = False  # anywhere; after the start
    hidden = False  # then a state tells more than the mover may know
    max_moves = MAX_MOVES  # a game that lasts longer is taken to have no end
    sides: tuple[str, str] | None = None  # what records call player 0 and player 1, such as white and black
    variants: tuple[str, ...] = ()  # what records may call these very rules, besides the game's name
    symmetries: Symmetries | None = None
    takes_ranks = False
    # [actions, 3]: if each move goes from one point to another, those two, and its kind among moves that share them.
    move_points: np.ndarray | None = None

    @property
    def observation_space(self) -> spaces.Box:
        return spaces.Box(-np.inf, np.inf, self.observation_shape)

    @property
    def action_space(self) -> spaces.Discrete:
        return spaces.Discrete(self.num_actions)

    @abstractmethod
    def initial(self, count: int) -> np.ndarray: ...

    @abstractmethod
    def step(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The states after these actions, which must be legal."""

    @abstractmethod
    def look(self, states: np.ndarray) -> Positions: ...

    def dealt(self, seeds: Sequence[int]) -> np.ndarray:
        """The first states of the games with these seeds, which decide all their chance."""
        return self.initial(len(seeds))

    def imagine(self, states: np.ndarray, actions: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`step` with other luck than the real one, and other for each number in `draws`; and where chance acted."""
        return self.step(states, actions), np.zeros(len(states), bool)

    def new_seeds(self, count: int, random: np.random.Generator) -> list[int]:
        return random.integers(SEEDS, size=count).tolist() if self.has_chance else [0] * count

    @property
    def needs_openings(self) -> bool:
        """Whether games between the same players would be all alike without."""
        return not (self.has_chance or self.hidden or self.is_cooperative)

    def replay(self, games: Sequence[Sequence[int]], seeds: Sequence[int] | None = None) -> np.ndarray:
        """The state after each list of moves, which must be legal."""
        states = self.initial(len(games)) if seeds is None else self.dealt(seeds)
        lengths = np.array([len(moves) for moves in games], int)
        for ply in range(lengths.max(initial=0)):
            rows = np.flatnonzero(lengths > ply)
            states[rows] = self.step(states[rows], np.array([games[row][ply] for row in rows.tolist()]))
        return states

    def require_end(self, moves: int) -> None:
        if moves > self.max_moves:
            raise ForwardModelError(
                f"a game of {self.name} has not ended after {self.max_moves:,} moves: "
                "count the moves in the state, and let result() give a draw at some limit"
            )

    # For learning.

    def with_ranks(self, states: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """If it `takes_ranks`: the states with these [states, 2] ranks of the players, NaN for an unknown one."""
        return states

    def store(self, states: np.ndarray, obs: np.ndarray) -> np.ndarray:
        """The numbers from which `augment` makes the observation again."""
        return obs

    def final_targets(self, states: np.ndarray) -> Rows:
        """What a network may learn about ended games besides the result, for player 0. Player 1's are the negatives."""
        return {}

    @property
    def augments(self) -> bool:
        return self.symmetries is not None

    def augment(self, stored: np.ndarray, targets: Rows, draws: np.ndarray) -> Augmented:
        """Observations and their target `policy`, each row under the symmetry that its draw from 0 to 1 picks."""
        if self.symmetries is None:
            return Augmented(stored, targets, np.zeros(len(stored), np.int64))
        symmetry = self.symmetries.drawn(draws)
        policy = reordered(targets["policy"], self.symmetries.actions[symmetry])
        return Augmented(reordered(stored, self.symmetries.points[symmetry]), targets | {"policy": policy}, symmetry)

    def point_sources(self, seen: Positions, symmetry: np.ndarray) -> np.ndarray:
        """[states, points]: the point of the board that each point of the planes shows, under these symmetries."""
        if self.symmetries is None:
            return np.tile(np.arange(np.prod(self.observation_shape[-2:])), (len(symmetry), 1))
        return self.symmetries.points[symmetry]

    # For people and their records. These look at the first state only.

    @abstractmethod
    def render(self, states: np.ndarray) -> str: ...

    def render_for(self, states: np.ndarray, player: int) -> str:
        """Only what that player may see."""
        return self.render(states)

    def choices(self, states: np.ndarray) -> Choices:
        """They may be more than `look` gives, which leaves out moves that are never worth searching."""
        seen = self.look(states[:1])
        actions = np.flatnonzero(seen.legal[0]).tolist() if seen.ongoing[0] else []
        return Choices(int(seen.mover[0]), actions, float(seen.result[0]))

    def action_name(self, states: np.ndarray, action: int) -> str:
        return str(action)

    @cached_property
    def _last_meanings(self) -> dict[str, int]:
        return {}

    def action_named(self, states: np.ndarray, name: str, actions: list[int]) -> int | None:
        """The one of these legal actions that has the name. Case and marks such as ! count only if they must."""
        plain = _plain(name)
        likely = self._last_meanings.get(name)
        if likely is not None and likely in actions and _plain(self.action_name(states, likely)) == plain:
            return likely
        names = {action: self.action_name(states, action) for action in actions}
        alike = [action for action in actions if _plain(names[action]) == plain]
        if len(alike) == 1:
            self._last_meanings[name] = alike[0]
            return alike[0]
        exact = [action for action in alike if names[action].rstrip(_MARKS) == name.rstrip(_MARKS)]
        return exact[0] if len(exact) == 1 else None

    def _action_of(self, states: np.ndarray, move: object, actions: list[int]) -> int | None:
        if isinstance(move, str):
            return self.action_named(states, move, actions)
        try:
            number = operator.index(move)  # type: ignore[arg-type]
        except TypeError:
            return None
        return number if number in actions else None

    def after(self, moves: Iterable[int | str], states: np.ndarray | None = None) -> np.ndarray:
        """The one state that these numbers or names lead to, from the start or from `states`. They are checked."""
        states = self.initial(1) if states is None else states
        for number, move in enumerate(moves, 1):
            if not (actions := self.choices(states).actions):
                raise ForwardModelError(f"move {number} comes after the end of this game of {self.name}")
            if not (isinstance(move, str) or hasattr(move, "__index__")):
                raise ForwardModelError(f"move {number} is a {type(move).__name__}: give a number or a name")
            if (action := self._action_of(states, move, actions)) is None:
                raise ForwardModelError(f"move {number}, {move!r}, is not legal in this game of {self.name}")
            states = self.step(states, np.array([action]))
        return states

    def set_up(self, position: str) -> tuple[np.ndarray, str]:
        """The one state that a record's `FEN` describes, and that text in its usual form: empty for the usual start."""
        raise Unusable("starts from a set-up position")

    def read_moves(self, states: np.ndarray, moves: Iterable[int | str]) -> Played:
        """Those of a record, which may leave out forced passes."""
        actions: list[int] = []
        movers: list[int] = []
        now = self.choices(states)

        def play(action: int, mover: int) -> Choices:
            nonlocal states
            actions.append(action)
            movers.append(mover)
            states = self.step(states, np.array([action]))
            return self.choices(states)

        for number, move in enumerate(moves, 1):
            action = self._action_of(states, move, now.actions)
            if action is None and isinstance(move, str):
                is_pass = move.casefold() in PASSES
                if not (is_pass or any(map(str.isalnum, move))) or (is_pass and not now.actions):
                    continue  # a glyph such as +-, or the passes that end a game in some records
                if self._must_pass(states, now):
                    now = play(now.actions[0], NOBODY)
                    if is_pass:
                        continue
                    action = self._action_of(states, move, now.actions)
            if action is None:
                raise Unusable(ILLEGAL_MOVE if now.actions else AFTER_THE_END, f"move {number}, {str(move)[:20]}")
            now = play(action, NOBODY if self._must_pass(states, now) else now.mover)
        return Played(np.array(actions, np.int32), np.array(movers, np.int8), now.result)

    def _must_pass(self, states: np.ndarray, now: Choices) -> bool:
        return len(now.actions) == 1 and self.action_name(states, now.actions[0]).casefold() in PASSES

    def read_names(self, states: np.ndarray, names: bytes) -> Played:
        """`read_moves` for names in UTF-8, with spaces between them."""
        return self.read_moves(states, names.decode(errors="replace").split())

    def record_details(self) -> dict[str, Any]:
        """What the record of a game must say besides its moves, to be replayed."""
        return {}

    def own_state(self, states: np.ndarray) -> Any:
        """In the form that a user's code sees."""
        return states[0]

    def from_own_state(self, state: Any) -> np.ndarray:
        first = self.initial(1)
        if not isinstance(state, np.ndarray) or (state.shape, state.dtype) != (first.shape[1:], first.dtype):
            raise ForwardModelError(f"this {type(state).__name__} is not a state of {self.name}")
        return state[None]


_MARKS = "!?+#"


def _plain(name: str) -> str:
    return name.rstrip(_MARKS).casefold() or name


def random_actions(legal: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return np.where(legal, random.random(legal.shape), -1).argmax(1)

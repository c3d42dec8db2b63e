"""OpenSpiel's games as a `Game`."""

import difflib
from typing import Any

import numpy as np

from forward_models.games.symmetries import of_sliding_tiles, of_square_board
from forward_models.protocol import ForwardModelError

# What OpenSpiel does not tell about its games.
_BLACK_BEGINS = ("othello", "go", "gomoku")
_SYMMETRIES = {"othello": of_square_board(8, other_actions=1), "2048": of_sliding_tiles(4)}
_CATEGORIES = {"2048": np.array([0, *2 ** np.arange(1, 18)], np.float32)}  # numbers that each get a plane
_LACK_THEIR_TENSOR = ("crossword",)
_SEED_PARAMETERS = ("rng_seed", "seed")


def _load(name: str) -> Any:
    try:
        import pyspiel
    except ModuleNotFoundError:
        raise ForwardModelError(
            f"openspiel:{name} needs the extra `openspiel`: pip install '.[openspiel]' in Moyo's folder"
        ) from None
    if (short := name.partition("(")[0]) not in pyspiel.registered_names():
        near = "".join(
            f"; did you mean {each}?" for each in difflib.get_close_matches(short, pyspiel.registered_names(), 1)
        )
        raise ForwardModelError(f"OpenSpiel has no game {short!r}{near}")
    try:
        game = pyspiel.load_game(name)
    except (pyspiel.SpielError, IndexError, ValueError) as error:
        raise ForwardModelError(f"OpenSpiel cannot load {name}: {error}") from error
    kind = game.get_type()
    if kind.dynamics.name == "MEAN_FIELD":
        raise ForwardModelError(f"openspiel:{name} is a mean-field game, and not one in which players take turns")
    if kind.short_name in _LACK_THEIR_TENSOR or not (
        kind.provides_observation_tensor or kind.provides_information_state_tensor
    ):
        raise ForwardModelError(f"openspiel:{name} has no tensor for a network to observe")
    if kind.dynamics.name == "SIMULTANEOUS":
        inner = name if "(" in name else f"{name}()"
        raise ForwardModelError(
            f"openspiel:{name} has simultaneous moves. "
            f'Let the players take turns, unseen by each other: "openspiel:turn_based_simultaneous_game(game={inner})"'
        )
    return game


class OpenSpielGame:
    """Most of OpenSpiel's observations do not say whose move it is, so more planes or numbers do."""

    def __init__(self, game: Any, name: str, flat_cells: bool) -> None:
        from open_spiel.python.observation import INFO_STATE_OBS_TYPE, make_observation

        self._game, self.name, kind = game, name, game.get_type()
        self.num_actions, self.max_moves = game.num_distinct_actions(), game.max_game_length()
        self.num_players, self.hidden = game.num_players(), kind.information.name != "PERFECT_INFORMATION"
        self.cooperative = kind.utility.name == "IDENTICAL"
        is_zero_sum = kind.utility.name in ("ZERO_SUM", "CONSTANT_SUM")
        self.is_duel = self.num_players == 2 and is_zero_sum and not self.hidden
        self._has_rewards = kind.reward_model.name == "REWARDS"
        # Where something is hidden, what a player has seen earlier matters too.
        self._recalls = kind.provides_information_state_tensor and (self.hidden or not kind.provides_observation_tensor)
        self._observer = make_observation(game, INFO_STATE_OBS_TYPE if self._recalls else None)
        self._categories = _CATEGORIES.get(kind.short_name)
        self._shape = self._shape_of_tensor(flat_cells)
        # For each seat, its planes. One is enough for two players.
        self._seats = np.eye(self.num_players, dtype=np.float32)[:, self.num_players <= 2 :]
        self._seats = self._seats.reshape(*self._seats.shape, *[1] * (len(self._shape) - 1))
        self.sides = ("black", "white") if kind.short_name in _BLACK_BEGINS else None
        self.symmetry_tables = _SYMMETRIES.get(kind.short_name)

    def _shape_of_tensor(self, flat_cells: bool) -> list[int]:
        game = self._game
        shape = game.information_state_tensor_shape() if self._recalls else game.observation_tensor_shape()
        if len(shape) == 2 and shape[1] == self.num_actions and "size" in game.get_parameters() and not flat_cells:
            # Planes with the cells in one row, as gomoku has them. A board of more dimensions becomes a vector.
            side = game.get_parameters()["size"]
            return [shape[0], side, side] if side**2 == shape[1] else [shape[0] * shape[1]]
        if np.prod(shape) != self._observer.tensor.size or len(shape) not in (2, 3):
            return [self._observer.tensor.size]
        return shape if len(shape) == 3 else [1, *shape]

    def initial_state(self) -> Any:
        return self._game.new_initial_state()

    def is_state(self, state: Any) -> bool:
        return hasattr(state, "get_game") and _rules(state.get_game()) == _rules(self._game)

    def legal_actions(self, state: Any) -> list[int]:
        return state.legal_actions()

    def next_state(self, state: Any, action: int) -> Any:
        return state.child(action)

    def to_move(self, state: Any) -> int:
        return state.current_player()

    def score(self, state: Any) -> list[float]:
        return state.returns() if self._has_rewards else [0.0] * self.num_players

    def result(self, state: Any) -> float | list[float] | None:
        if not state.is_terminal():
            return None
        if not self.is_duel:
            return state.returns()
        first, second = state.returns()
        return (first - second) / (self._game.max_utility() - self._game.min_utility())

    def observe(self, state: Any) -> np.ndarray:
        self._observer.set_from(state, mover := state.current_player())
        seen = self._observer.tensor.reshape(self._shape)
        if self._categories is not None:
            seen = seen == self._categories[:, None, None]
        obs = np.empty((len(seen) + self._seats.shape[1], *self._shape[1:]), np.float32)
        obs[: len(seen)], obs[len(seen) :] = seen, self._seats[mover]
        return obs

    def render(self, state: Any, player: int) -> str | None:
        if not self.hidden:
            return str(state)
        kind = self._game.get_type()
        if kind.provides_information_state_string:
            return state.information_state_string(player)
        return state.observation_string(player) if kind.provides_observation_string else None

    def action_name(self, state: Any, action: int) -> str:
        return state.action_to_string(action)


class OpenSpielChanceGame(OpenSpielGame):
    """Its chance nodes are played as soon as they come."""

    def initial_state(self, random: np.random.Generator) -> Any:  # type: ignore[override]
        return _past_chance(self._seeded(random).new_initial_state(), random)

    def _seeded(self, random: np.random.Generator) -> Any:
        """A few games draw from a generator of their own, which only a parameter can seed."""
        import pyspiel

        kind, parameters = self._game.get_type(), self._game.get_parameters()
        if kind.chance_mode.name != "SAMPLED_STOCHASTIC":
            return self._game
        seeds = {name: int(random.integers(2**31)) for name in _SEED_PARAMETERS if name in parameters}
        if not seeds:
            raise ForwardModelError(f"{self.name} draws its own chance and takes no seed, so a run could not repeat")
        return pyspiel.load_game(kind.short_name, parameters | seeds)

    def next_state(self, state: Any, action: int, random: np.random.Generator) -> Any:  # type: ignore[override]
        return _past_chance(state.child(action), random)

    def is_state(self, state: Any) -> bool:
        if super().is_state(state) and state.is_chance_node():
            raise ForwardModelError("chance moves next in this state: apply one of its chance_outcomes() first")
        return super().is_state(state)


def _rules(game: Any) -> tuple[str, dict[str, Any]]:
    parameters = {name: value for name, value in game.get_parameters().items() if name not in _SEED_PARAMETERS}
    return game.get_type().short_name, parameters


def _past_chance(state: Any, random: np.random.Generator) -> Any:
    while state.is_chance_node():
        left = random.random()
        for outcome, chance in state.chance_outcomes():  # noqa: B007
            if (left := left - chance) < 0:
                break
        state.apply_action(outcome)
    return state


def open_spiel_game(name: str, flat_cells: bool = False) -> OpenSpielGame:
    game = _load(name)
    has_chance = game.get_type().chance_mode.name != "DETERMINISTIC"
    return (OpenSpielChanceGame if has_chance else OpenSpielGame)(game, f"openspiel:{name}", flat_cells)

"""OpenSpiel's games as a `Game`."""

import difflib
from typing import Any

import numpy as np

from forward_models.games.symmetries import of_square_board
from forward_models.protocol import ForwardModelError

# What OpenSpiel does not tell about its games.
_BLACK_BEGINS = ("othello", "go", "gomoku")
_SYMMETRIES = {"othello": of_square_board(8, other_actions=1)}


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
    kind, kinds = game.get_type(), pyspiel.GameType
    faults = {
        f"{game.num_players()} player{'s' * (game.num_players() > 1)}": game.num_players() != 2,
        "chance moves": kind.chance_mode != kinds.ChanceMode.DETERMINISTIC,
        "hidden information": kind.information != kinds.Information.PERFECT_INFORMATION,
        "simultaneous moves": kind.dynamics == kinds.Dynamics.SIMULTANEOUS,
        "results that are not zero-sum": kind.utility not in (kinds.Utility.ZERO_SUM, kinds.Utility.CONSTANT_SUM),
        "no observation tensor": not kind.provides_observation_tensor,
    }
    if found := [fault for fault, has in faults.items() if has]:
        raise ForwardModelError(
            f"openspiel:{name} has {' and '.join(found)}. "
            "Search needs a deterministic zero-sum game with perfect information, in which two players take turns"
        )
    return game


class OpenSpielGame:
    """Most of OpenSpiel's observations do not say whose move it is, so one more plane or number does."""

    def __init__(self, name: str, flat_cells: bool = False) -> None:
        self._game, self.name = _load(name), f"openspiel:{name}"
        from open_spiel.python.observation import make_observation

        self.num_actions, self.max_moves = self._game.num_distinct_actions(), self._game.max_game_length()
        self._observer = make_observation(self._game)
        shape = self._game.observation_tensor_shape()
        if (
            len(shape) == 2
            and shape[1] == self.num_actions
            and "size" in self._game.get_parameters()
            and not flat_cells
        ):
            # Planes with the cells in one row, as gomoku has them. A board of more dimensions becomes a vector.
            side = self._game.get_parameters()["size"]
            shape = [shape[0], side, side] if side**2 == shape[1] else [shape[0] * shape[1]]
        self._shape = shape if len(shape) == 3 else [1, *shape] if len(shape) == 2 else [int(np.prod(shape))]
        self._range = self._game.max_utility() - self._game.min_utility()
        short = self._game.get_type().short_name
        self.sides = ("black", "white") if short in _BLACK_BEGINS else None
        self.symmetry_tables = _SYMMETRIES.get(short)

    def initial_state(self) -> Any:
        return self._game.new_initial_state()

    def is_state(self, state: Any) -> bool:
        return hasattr(state, "get_game") and str(state.get_game()) == str(self._game)

    def legal_actions(self, state: Any) -> list[int]:
        return state.legal_actions()

    def next_state(self, state: Any, action: int) -> Any:
        return state.child(action)

    def to_move(self, state: Any) -> int:
        return state.current_player()

    def result(self, state: Any) -> float | None:
        if not state.is_terminal():
            return None
        first, second = state.returns()
        return (first - second) / self._range

    def observe(self, state: Any) -> np.ndarray:
        self._observer.set_from(state, mover := state.current_player())
        obs = np.empty((self._shape[0] + 1, *self._shape[1:]), np.float32)
        obs[:-1], obs[-1] = self._observer.tensor.reshape(self._shape), mover
        return obs

    def action_name(self, state: Any, action: int) -> str:
        return state.action_to_string(action)

"""Finds a game by its name, and batches a plain one."""

import pkgutil
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

from forward_models.games.base import BatchedGame
from forward_models.games.chance import batched
from forward_models.games.checks import checked
from forward_models.games.names import BUILT_IN, KNOWN
from forward_models.games.openspiel import OpenSpielGame, open_spiel_game
from forward_models.games.turns import TurnTaking, with_turns
from forward_models.protocol import ForwardModelError
from forward_models.user_code import OPENSPIEL, import_named


def as_game(game: Any, flat_cells: bool = False, make: Callable[[], Any] | None = None) -> BatchedGame:
    """From a `Game`, its class, a turn-based environment, or what --game takes. `make` gives another of the same."""
    if isinstance(game, str):
        game = (make := _maker(game, flat_cells))()
    elif isinstance(game, type):
        game = (make := game)()
    if isinstance(game, BatchedGame):
        return game
    if isinstance(game, OpenSpielGame):  # it declares what the checks would have to find out
        return batched(game, game.is_duel)
    if (env := with_turns(game)) is not None:
        return batched(TurnTaking(env, make or partial(deepcopy, env)))
    return checked(game)


def is_game(thing: Any) -> bool:
    """As opposed to an environment in which one agent acts, or all at once."""
    is_plain = hasattr(thing, "initial_state") and hasattr(thing, "next_state") and not hasattr(thing, "reset")
    return is_plain or isinstance(thing, BatchedGame) or with_turns(thing) is not None


def is_hidden(name: str) -> bool:
    """Whether the game of this --game cannot be searched."""
    try:
        game = _maker(name, False)()
    except ForwardModelError:  # it is reported when the game is opened, and a script may have defined it by then
        return False
    return getattr(game, "hidden", False) is True or with_turns(game) is not None


def _maker(name: str, flat_cells: bool) -> Callable[[], Any]:
    if name in BUILT_IN:
        return pkgutil.resolve_name(BUILT_IN[name])
    if name.startswith(OPENSPIEL):
        return partial(open_spiel_game, name.removeprefix(OPENSPIEL), flat_cells)
    if ":" not in name:
        raise ForwardModelError(f"unknown --game {name!r}: use {KNOWN}")
    return import_named(name, "--game")

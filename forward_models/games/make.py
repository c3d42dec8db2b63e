"""Finds a game by its name, and batches a plain one."""

import pkgutil
from typing import Any

from forward_models.games.base import BatchedGame
from forward_models.games.checks import check_game
from forward_models.games.names import BUILT_IN, KNOWN
from forward_models.games.openspiel import OpenSpielGame
from forward_models.games.plain import PlainGame
from forward_models.protocol import ForwardModelError
from forward_models.user_code import OPENSPIEL, import_named


def as_game(game: Any, flat_cells: bool = False) -> BatchedGame:
    """From a `Game`, its class, or what --game takes."""
    if isinstance(game, str):
        game = _named(game, flat_cells)
    elif isinstance(game, type):
        game = game()
    if not isinstance(game, BatchedGame):
        check_game(game := PlainGame(game))
    return game


def _named(name: str, flat_cells: bool) -> Any:
    if name in BUILT_IN:
        return pkgutil.resolve_name(BUILT_IN[name])()
    if name.startswith(OPENSPIEL):
        return OpenSpielGame(name.removeprefix(OPENSPIEL), flat_cells)
    if ":" not in name:
        raise ForwardModelError(f"unknown --game {name!r}: use {KNOWN}")
    return import_named(name, "--game")()

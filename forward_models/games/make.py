"""Finds a game by its name, and batches a plain one."""

from typing import Any

from forward_models.games.base import BatchedGame
from forward_models.games.checks import check_game
from forward_models.games.openspiel import OpenSpielGame
from forward_models.games.plain import PlainGame
from forward_models.protocol import ForwardModelError
from forward_models.user_code import OPENSPIEL, import_named


def as_game(game: Any, flat_cells: bool = False) -> BatchedGame:
    """From a `Game`, its class, or what --game takes. Go has options, so its task makes it."""
    if isinstance(game, str):
        game = _named(game, flat_cells)
    elif isinstance(game, type):
        game = game()
    if not isinstance(game, BatchedGame):
        check_game(game := PlainGame(game))
    return game


def _named(name: str, flat_cells: bool) -> Any:
    if name == "connect_four":
        from forward_models.games.connect_four import ConnectFour

        return ConnectFour()
    if name == "go":
        raise ForwardModelError('Go has its own options and networks: use rl.train(rl.parse_options(game="go"))')
    if name.startswith(OPENSPIEL):
        return OpenSpielGame(name.removeprefix(OPENSPIEL), flat_cells)
    if ":" not in name:
        raise ForwardModelError(f"unknown --game {name!r}: use connect_four, go, openspiel:NAME or module:Class")
    return import_named(name, "--game")()

"""The default networks of a game, and their criteria on records."""

from collections.abc import Container
from typing import Any

from bundles import Bundle, GameResult, NextMoves
from bundles.bundle import Criterion
from bundles.games import FOR_HIDDEN, FOR_RECORDS, FOR_VECTORS, game_network
from forward_models.games.base import BatchedGame
from framework.config import settle
from framework.config.defaults import Data
from framework.config.experience import NetworkOptions
from framework.config.games import GameInputOptions
from framework.config.options import Options, origin_of, view
from framework.config.run import DeviceOptions
from framework.tasks.networks import new_bundle
from framework.updates.algorithms.alphazero import AlphaZero

LONGEST_BOARD, FEW_ROWS = 64, 12


def record_crits(opt: Options, outputs: Container[str]) -> dict[str, Criterion]:
    crits: dict[str, Criterion] = {"policy": NextMoves(among_legal=True), "value": GameResult(opt.value_weight)}
    return {name: crit for name, crit in crits.items() if name in outputs}


def with_crits(bundle: Bundle, opt: Options) -> Bundle:
    """On records, the policy and the value get the usual criteria, unless they have their own."""
    if origin_of(opt).job.data is Data.RECORDS:
        bundle.crits = record_crits(opt, [name for name in ("policy", "value") if name in bundle]) | bundle.crits
    return bundle


def _is_a_table(shape: tuple[int, ...]) -> bool:
    """Such as a row of one-hot scores for each player. Convolutions would be slow there, and find no shapes."""
    return len(shape) > 1 and max(shape[-2:]) > LONGEST_BOARD and min(shape[-2:]) <= FEW_ROWS


def new_game_bundle(opt: Options, observation_space: Any, action_space: Any, game: BatchedGame | None) -> Bundle:
    """Without a `game`, it is for a duel."""
    if view(opt, NetworkOptions).encoder or ":" in (opt.model_name or ""):
        return with_crits(new_bundle(opt, observation_space, action_space, AlphaZero.models), opt)
    shape, bfloat16, data = observation_space.shape, view(opt, DeviceOptions).bfloat16, origin_of(opt).job.data
    if data is Data.RECORDS and not opt.init_from:  # by name, so that self-play can inherit it
        settle.fill(opt, model_name=FOR_RECORDS["mlp" if len(shape) == 1 else "resnet"])
    if game is not None and game.hidden:
        settle.fill(opt, model_name=FOR_HIDDEN)
    elif _is_a_table(shape) and not view(opt, GameInputOptions).flat_cells:
        settle.fill(opt, model_name=FOR_VECTORS)
    returns = 0 if game is None or game.is_duel else game.num_players if data is Data.GAME else 1
    move_points = None if game is None else game.move_points
    model = game_network(opt.model_name, shape, int(action_space.n), bfloat16, move_points, returns)
    return with_crits(Bundle({"policy,value": model}), opt)

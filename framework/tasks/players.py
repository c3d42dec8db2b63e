"""A checkpoint as the player of a game."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bundles import Bundle
from forward_models.games.base import BatchedGame
from forward_models.games.make import as_game
from forward_models.protocol import ForwardModelError
from framework.acting.search.arena import best_search
from framework.acting.search.network import Network
from framework.agent import Agent
from framework.config.flags import flags_of
from framework.config.games import GameOptions
from framework.config.options import view
from framework.errors import UsageError
from framework.tasks.loading import load_trusted
from framework.tasks.registry import GO_GAME
from framework.tasks.task import task_of


class Analysis(NamedTuple):
    """The result of a search. Its fields can also be read as keys, as in `analysis["action"]`."""

    action: int
    policy: np.ndarray  # a probability for each action
    value: float  # the mover's, from -1 to 1
    visits: np.ndarray  # the simulations that went to each action

    def __getitem__(self, key: Any) -> Any:
        return self._asdict()[key] if isinstance(key, str) else tuple(self)[key]


class GamePlayer:
    def __init__(self, agent: Agent, game: BatchedGame, simulations: int) -> None:
        network = Network(agent.bundle.eval(), agent.device, game.num_actions, agent.actor.next_logits)
        self.agent, self.game, self.search = agent, game, best_search(game, network, simulations)

    def analyze(self, actions: Iterable[int] = ()) -> Analysis:
        """Search the position that the moves in `actions` lead to, and return the chosen move with its statistics."""
        try:
            states = self.game.after(actions)
        except ForwardModelError as error:
            raise UsageError(str(error)) from error
        if not (seen := self.game.look(states)).ongoing[0]:
            raise UsageError(f"this game is over, with the result {seen.result[0]:g} for player 0")
        found = self.search.search(states, seen)
        return Analysis(int(found.action[0]), found.policy[0], float(found.value[0]), found.visits[0])


def simulations_for(agent: Agent, asked: int | None, name: object) -> int:
    """None stands for the number that it was trained with."""
    if asked is None:
        return view(agent.opt, GameOptions).simulations if agent.rule.stream == "self_play" else 0
    if (simulations := flags_of([GameOptions])["simulations"].convert(asked)) and "value" not in agent.bundle:
        raise UsageError(
            f"search needs a value network, and {name} has none: use --simulations 0, "
            "or train it with one (for Go, --with_value)"
        )
    return simulations


def load_player(
    checkpoint: str | Path,
    simulations: int | None = 0,
    game: Any = None,
    *,
    bundle: Bundle | None = None,
    **options: Any,
) -> GamePlayer:
    """Return a player of a game from `checkpoint`. A run folder stands for its best checkpoint.

    `simulations` is the size of the tree search for each move. With 0 the network plays without search, and None takes
    the number from training. `game` is the checkpoint's by default, but your own must be given again, as a `Game`, its
    class or a value of `--game`. `bundle` and the other keywords are those of `load_agent`.

    The player's method `analyze(actions)` takes the moves so far. It returns a named tuple of the chosen `action`, the
    search's `policy`, the `value` for the player to move, and the `visits` of each action.
    """
    agent = load_trusted(checkpoint, options, bundle, replaced=["game"] * (game is not None))
    if game is None or (isinstance(game, str) and game == view(agent.opt, GameOptions).game):
        rules = task_of(agent.opt).game(agent.opt)
    elif isinstance(game, str) and game == "go":
        rules = GO_GAME.game(agent.opt)
    else:
        rules = as_game(game, view(agent.opt, GameOptions).flat_cells)
    known, actions = agent.actor.observation_space, agent.actor.codec.width
    shape = agent.actor.observation_shape if known is None else known.shape
    fits = shape in (None, rules.observation_shape) and actions in (None, rules.num_actions)
    if not (fits or "board_size" in options):
        raise UsageError(
            f"{checkpoint} is not a player of {rules.name}: it takes observations of shape {shape}"
            f"{f' and has {actions} actions' if actions else ''}, "
            f"but the game has {rules.observation_shape} and {rules.num_actions} actions"
        )
    return GamePlayer(agent, rules, simulations_for(agent, simulations, checkpoint))

"""What every search shares: rounds in which each game adds a leaf, and the network judges them all at once."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from forward_models.games.base import BatchedGame, Positions
from framework.acting.policy import Extras, Policy
from framework.acting.search.network import Evaluate, Network
from framework.acting.search.tree import EDGE, NODE, NONE, OUTCOMES, Trees
from framework.errors import UsageError


class Findings(NamedTuple):
    """A row for each game."""

    action: np.ndarray
    policy: np.ndarray  # the search's improvement on the network's
    value: np.ndarray  # the mover's expected return, with what it has already earned
    visits: np.ndarray


class Search(Policy):
    """Its observations are the game's states themselves, and a mask can narrow the choice at the root."""

    def __init__(self, game: BatchedGame, network: Network, simulations: int) -> None:
        self.game, self.network, self.simulations, self.trees = game, network, simulations, Trees(game)
        if simulations and (obstacle := network.obstacle_to_search(game)):
            raise UsageError(obstacle)
        self.root_outputs: dict[str, np.ndarray] = {}

    def act(self, obs: Any, mask: Tensor | None, carry: Any) -> tuple[Tensor, Extras, Any]:
        found = self.search(obs, self.game.look(obs), None if mask is None else mask.numpy(force=True))
        extras = {name: torch.from_numpy(part) for name, part in found._asdict().items()}
        return extras.pop("action"), extras, carry

    def search(
        self, states: np.ndarray, seen: Positions, mask: np.ndarray | None = None, extras: Sequence[str] = ()
    ) -> Findings:
        """For games that have not ended. `root_outputs` then has the network's `extras` for these states."""
        count, trees, game = len(states), self.trees, self.game
        trees.clear(states)
        with self.network.evaluating(count * (self.simulations + 1), *extras) as evaluate:
            at_roots = seen if mask is None else seen._replace(legal=mask)
            self.root_outputs = dict(
                zip(extras, self._expand(evaluate, np.full(count, NONE), states, at_roots), strict=True)
            )
            descend = self._begin(count)
            for _ in range(self.simulations):
                descend(leaves := np.empty(count, np.int64))
                if len(leaves := leaves[leaves != NONE]):
                    leaves, following = trees.follow(leaves)
                    self._expand(evaluate, leaves, following, game.look(following))
        policy, visits = (np.zeros((count, game.num_actions), kind) for kind in (np.float32, np.int64))
        roots = trees.edges[: trees.nodes["end"][count - 1]]
        visits[roots["parent"], roots["action"]] = roots["visits"]
        self._conclude(found := Findings(np.empty(count, np.int64), policy, np.empty(count, np.float32), visits))
        return found

    def tree_bytes(self) -> int:
        """Of one game's tree, at most."""
        node = NODE.itemsize + self.game.initial(1).nbytes + self.game.num_actions * EDGE.itemsize
        if self.game.moves_have_chance:
            node += NODE.itemsize + OUTCOMES * EDGE.itemsize
        return (self.simulations + 1) * node

    def _expand(self, evaluate: Evaluate, entries: np.ndarray, states: np.ndarray, seen: Positions) -> list[np.ndarray]:
        """Returns the extra outputs."""
        ongoing = seen.ongoing
        logits, values, *extras = evaluate(seen.obs if ongoing.all() else seen.obs[ongoing])
        self.trees.expand(entries, states, seen, logits, values)
        return extras

    @abstractmethod
    def _begin(self, count: int) -> Callable[[np.ndarray], None]:
        """Once the roots are there: a function that writes, for each tree, the edge that it expands next."""

    @abstractmethod
    def _conclude(self, found: Findings) -> None:
        """Fill in the actions, the policies and the values."""

"""PUCT on one position for as long as there is time. The tree is kept from one move to the next.

Several leaves go to the network at once. A virtual loss on the way to each makes the next descent look elsewhere.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from forward_models.games.base import BatchedGame, Positions
from forward_models.kernels import kernel
from framework.acting.search import puct
from framework.acting.search.network import Evaluate, Network
from framework.acting.search.subtrees import branches, keep_subtree
from framework.acting.search.tree import EDGE, LOSS, NODE, NONE, Trees, finish_descent, proven_edge, with_room

WIDTH = 8  # leaves in a batch, at most
LEAST_SHARE = 0.15  # of the most visits, for a move to be chosen by its value
MAX_BYTES = 2**29
Estimates = dict[str, np.ndarray]


class Tuning(NamedTuple):
    exploration: float = puct.EXPLORATION
    visits_a_leaf: int = 4  # a young tree gets narrower batches, since it has few moves that are worth a look
    # With it, the move with the best q - caution / √visits is chosen, and not the most visited.
    caution: float | None = None


USUAL = Tuning()


class Line(NamedTuple):
    """A move at the root. All numbers are the mover's."""

    moves: list[int]  # the principal variation, which begins with it
    visits: int
    prior: float
    q: float  # the mean utility
    estimates: dict[str, float]  # the means of the network's value and of its other single numbers
    proof: int  # if `q` is proven, the moves to the end of the game


@kernel
def _add_pending(nodes: np.ndarray, edges: np.ndarray, index: int, count: int) -> None:
    while index != NONE:
        edges[index].pending += count
        index = nodes[edges[index].parent].entry


@kernel
def _descend(nodes: np.ndarray, edges: np.ndarray, returns: np.ndarray, leaves: np.ndarray, exploration: float) -> int:
    """Fill the start of `leaves`, and return how many there are."""
    count = 0
    for _ in range(len(leaves)):
        index = puct.walk_down(edges, nodes, 0, exploration)
        if edges[index].pending:  # even a virtual loss leaves it the best
            break
        if finish_descent(nodes, edges, returns, index) != NONE:
            _add_pending(nodes, edges, index, 1)
            leaves[count], count = index, count + 1
    for index in leaves[:count]:
        _add_pending(nodes, edges, index, -1)
    return count


class AnytimeSearch:
    """`extras` are further outputs that it averages, such as a score. `utility` makes of them what it maximizes."""

    def __init__(
        self,
        game: BatchedGame,
        network: Network,
        extras: Sequence[str] = (),
        utility: Callable[[Estimates], np.ndarray] = lambda estimates: estimates["value"],
        tuning: Tuning = USUAL,
    ) -> None:
        self._tuning = tuning
        self.game, self._network, self._extras, self._utility, self._trees = game, network, extras, utility, Trees(game)
        self._estimates: Estimates = {}  # by node, for player 0
        self._keeps_estimates = game.is_duel and not game.moves_have_chance
        self._evaluate: Evaluate

    @contextmanager
    def running(self) -> Iterator[None]:
        """`start` and `simulate` need it."""
        with self._network.evaluating(10**6, *self._extras) as self._evaluate:
            yield

    def start(self, state: np.ndarray, mask: np.ndarray) -> None:
        """A new tree, whose root has the actions of `mask`."""
        self._trees.clear(state)
        self._expand(np.full(1, NONE), state, self.game.look(state).played_on()._replace(legal=mask[None]))

    def advance(self, actions: Sequence[int], mask: np.ndarray) -> bool:
        """Keep what is known about the position after these moves, and say whether anything was."""
        node = 0
        for action in actions:
            edges = self._edges(node)
            node = int(edges["child"][edges["action"] == action].max(initial=NONE))
            if node == NONE or self._trees.nodes["is_chance"][node]:
                return False
        if mask[self._edges(node)["action"]].sum() < mask.sum():
            return False
        kept = keep_subtree(self._trees, node, mask)
        self._estimates = {name: part[kept] for name, part in self._estimates.items()}
        return True

    def _edges(self, node: int) -> np.ndarray:
        return self._trees.edges[self._trees.nodes["first"][node] : self._trees.nodes["end"][node]]

    @property
    def visits(self) -> int:
        return int(self._trees.nodes["visits"][0])

    @property
    def lead(self) -> float:
        """The simulations that it would take to change the choice."""
        edges = self._edges(0)
        are_lost = self.game.is_duel & (edges["proof"] > 0) & (edges["q"] == LOSS)
        visits = np.sort(edges["visits"][~are_lost])
        return np.inf if len(visits) < 2 else float(visits[-1] - visits[-2])

    @property
    def is_finished(self) -> bool:
        """Whether the result is proven, or the tree has reached its limit of memory."""
        (nodes, edges), trees = self._trees.used, self._trees
        full = nodes * (NODE.itemsize + trees.states[:1].nbytes) + edges * EDGE.itemsize > MAX_BYTES
        return full or proven_edge(trees.edges, trees.nodes[0]) != NONE

    def simulate(self, most: int) -> None:
        """One batch."""
        trees, leaves = self._trees, np.empty(min(most, WIDTH, 1 + self.visits // self._tuning.visits_a_leaf), np.int64)
        if count := _descend(trees.nodes, trees.edges, trees.returns, leaves, self._tuning.exploration):
            leaves, following = trees.follow(leaves[:count])
            self._expand(leaves, following, self.game.look(following))

    def _expand(self, entries: np.ndarray, states: np.ndarray, seen: Positions) -> None:
        first, signs = self._trees.used[0], 1 - 2 * seen.mover[seen.ongoing].astype(np.float32)
        logits, *outputs = self._evaluate(seen.obs[seen.ongoing])
        found = dict(zip(("value", *self._extras), outputs, strict=True))
        self._trees.expand(entries, states, seen, logits, self._utility(found))
        for name, part in found.items() if len(signs) and self._keeps_estimates else ():
            room = self._estimates[name] = with_room(self._estimates.get(name, part[:0]), first, first + len(part))
            room[first : first + len(part)] = (part.T * signs).T

    def mean(self, name: str) -> np.ndarray:
        """Of one of the network's outputs over the tree, for the mover."""
        return self._sign * self._estimates[name][: self._trees.used[0]].mean(0)

    @property
    def _sign(self) -> int:
        return 1 - 2 * int(self._trees.nodes["mover"][0])

    def _choice(self) -> int:
        edges, caution = self._edges(0), self._tuning.caution
        usual = puct.chosen_edge(self._trees.edges, self._trees.nodes[0])
        if caution is None or edges["proof"][usual]:
            return usual
        is_rival = (edges["visits"] > LEAST_SHARE * edges["visits"][usual]) & (edges["proof"] == 0)
        bounds = np.where(is_rival, edges["q"] - caution / np.sqrt(edges["visits"].clip(1)), -np.inf)
        return int(bounds.argmax()) if is_rival.any() else usual

    def lines(self) -> list[Line]:
        """The visited moves, the best first."""
        trees, count = self._trees, self._trees.used[0]
        edges, branch = self._edges(0), branches(trees.nodes, trees.edges, count)[1:]
        sizes = np.bincount(branch, minlength=len(edges))
        means = {}
        for name in [name for name, part in self._estimates.items() if part.ndim == 1]:
            totals = self._sign * np.bincount(branch, self._estimates[name][1:count], len(edges))
            means[name] = np.where(sizes, totals / sizes.clip(1), self.mean(name))
        means["value"] = np.where(edges["proof"], edges["q"], means.get("value", edges["q"]))
        best, lines = self._choice(), []
        for at in np.flatnonzero(edges["visits"]).tolist():
            visits, prior, q, proof = edges[["visits", "prior", "q", "proof"]][at].tolist()
            estimates = {name: float(means[name][at]) for name in means}
            lines.append(Line(puct.variation(trees, at), visits, prior, q, estimates, proof))
        return sorted(lines, key=lambda line: (line.moves[0] != edges["action"][best], -line.visits, -line.q))

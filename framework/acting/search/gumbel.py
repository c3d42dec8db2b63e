"""Gumbel search (Danihelka et al. 2022), which improves on the network's policy at any budget."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from forward_models.games.base import BatchedGame
from forward_models.kernels import kernel
from framework.acting.search.network import Network
from framework.acting.search.policy import Findings, Search
from framework.acting.search.tree import NONE, finish_descent, is_lost, outcome_edge, proven_edge, span
from framework.config.games import SearchedPlayOptions

FEWEST_CONSIDERED, CONSIDERED = 4, 16  # actions at the root
BASE_VISITS = 50  # the paper's c_visit
UNSEEN_SPAN = 4  # a node sees only a part of what a game's returns may span


@cache
def halving_schedule(simulations: int) -> np.ndarray:
    """[considered, simulation]: each simulation goes to the best of the root's actions that have so many visits."""
    table = np.tile(np.arange(simulations), (CONSIDERED + 1, 1))
    for considered in range(2, CONSIDERED + 1):
        phases, survivors, widths = math.ceil(math.log2(considered)), considered, list[int]()
        while sum(widths) < simulations:
            widths += [survivors] * max(simulations // (phases * survivors), 1)
            survivors = max(survivors // 2, 2)
        table[considered] = np.repeat(np.arange(len(widths)), widths)[:simulations]
    return table


@kernel
def mixed_value(edges: np.ndarray, node: Any) -> float:
    """The q of an unvisited action: the node's own value, mixed with the prior-weighted mean of the visited ones."""
    weighted, weight = 0.0, 0.0
    for edge in edges[node.first : node.end]:
        if edge.visits:
            weighted, weight = weighted + edge.prior * edge.q, weight + edge.prior
    return (node.value + (node.visits * weighted / weight if weight else 0)) / (1 + node.visits)


@kernel
def _slope(node: Any, q_scale: float) -> float:
    """Of σ, for q rescaled to a span of 1."""
    return (BASE_VISITS + node.most_visits) * q_scale / (span(node) * (1 if node.is_duel else UNSEEN_SPAN))


@kernel
def improved_policy(edges: np.ndarray, node: Any, q_scale: float, out: np.ndarray) -> float:
    """Write softmax(logits + σ(q)) by edge, and return the mean of q under it."""
    ours, unvisited, slope = edges[node.first : node.end], mixed_value(edges, node), _slope(node, q_scale)
    highest, total, value = unvisited, 0.0, 0.0
    for edge in ours:
        highest = max(highest, edge.q if edge.visits else unvisited)
    shared = np.exp(slope * (unvisited - highest))  # most edges are unvisited, and exp is slow
    for number, edge in enumerate(ours):
        out[number] = edge.prior * (np.exp(slope * (edge.q - highest)) if edge.visits else shared) + 1e-300
        total, value = total + out[number], value + out[number] * (edge.q if edge.visits else unvisited)
    for number in range(len(ours)):
        out[number] /= total
    return value / total


@kernel
def _root_edge(edges: np.ndarray, node: Any, noise: np.ndarray, visits: int, q_scale: float) -> int:
    best, highest, slope = NONE, -np.inf, _slope(node, q_scale)
    for index in range(node.first, node.end):
        edge = edges[index]
        score = noise[index] + edge.logit + slope * edge.q
        if edge.visits == visits and score > highest:
            best, highest = index, score
    return best


@kernel
def _inner_edge(edges: np.ndarray, node: Any, q_scale: float, policy: np.ndarray) -> int:
    """The one whose visits lag most behind the improved policy."""
    improved_policy(edges, node, q_scale, policy)
    best, highest = NONE, -np.inf
    for index in range(node.first, node.end):
        lag = policy[index - node.first] - edges[index].visits / (1 + node.visits)
        if lag > highest and not edges[index].proof:
            best, highest = index, lag
    return best


@kernel
def _descend(
    nodes: np.ndarray,
    edges: np.ndarray,
    returns: np.ndarray,
    noise: np.ndarray,
    schedule: np.ndarray,
    q_scale: float,
    scratch: np.ndarray,
    leaves: np.ndarray,
) -> None:
    for tree in range(len(leaves)):
        root = nodes[tree]
        considered = min(root.end - root.first, len(schedule) - 1)
        index = _root_edge(edges, root, noise, schedule[considered, root.visits], q_scale)
        while edges[index].child != NONE and not edges[index].proof:
            node = nodes[edges[index].child]
            index = outcome_edge(edges, node) if node.is_chance else _inner_edge(edges, node, q_scale, scratch)
        leaves[tree] = finish_descent(nodes, edges, returns, index)


@kernel
def _survivor(edges: np.ndarray, root: Any, noise: np.ndarray, q_scale: float) -> int:
    """The best of the most visited, leaving out those that are proven to lose."""
    best, highest, slope = NONE, (-1.0, -np.inf), _slope(root, q_scale)
    for index in range(root.first, root.end):
        edge = edges[index]
        rank = float(edge.visits), noise[index] + edge.logit + slope * edge.q
        if rank > highest and not is_lost(root, edge):
            best, highest = index, rank
    return best


@kernel
def _conclude(
    nodes: np.ndarray, edges: np.ndarray, noise: np.ndarray, q_scale: float, scratch: np.ndarray, found: Findings
) -> None:
    for tree in range(len(found.action)):
        root = nodes[tree]
        value, proven = improved_policy(edges, root, q_scale, scratch), proven_edge(edges, root)
        for index in range(root.first, root.end):
            found.policy[tree, edges[index].action] = scratch[index - root.first]
        found.action[tree] = edges[_survivor(edges, root, noise, q_scale) if proven == NONE else proven].action
        found.value[tree] = value if proven == NONE else edges[proven].q


class GumbelSearch(Search):
    """With `random`, its actions are drawn as if from the improved policy. Without, it plays its best.

    `q_scale` is the paper's c_scale.
    """

    def __init__(
        self,
        game: BatchedGame,
        network: Network,
        simulations: int,
        q_scale: float = SearchedPlayOptions.q_scale,
        random: np.random.Generator | None = None,
    ) -> None:
        super().__init__(game, network, simulations)
        self.q_scale, self._random, self._scratch = float(q_scale), random, np.empty(game.num_actions)

    def _begin(self, count: int) -> Callable[[np.ndarray], None]:
        # With as many actions as simulations, each would get one look, and the luckiest error of the value would win.
        considered = max(self.simulations // 2, FEWEST_CONSIDERED)
        trees, schedule = self.trees, halving_schedule(self.simulations)[: considered + 1]
        size = trees.nodes["end"][count - 1]
        noise = self._noise = np.zeros(size) if self._random is None else self._random.gumbel(size=size)

        def descend(leaves: np.ndarray) -> None:
            _descend(trees.nodes, trees.edges, trees.returns, noise, schedule, self.q_scale, self._scratch, leaves)

        return descend

    def _conclude(self, found: Findings) -> None:
        _conclude(self.trees.nodes, self.trees.edges, self._noise, self.q_scale, self._scratch, found)

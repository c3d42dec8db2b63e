"""PUCT (Silver et al. 2018), which need not know its budget, and makes better use of a large one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from forward_models.kernels import kernel
from framework.acting.search.policy import Findings, Search
from framework.acting.search.tree import NONE, Trees, finish_descent, is_lost, outcome_edge, proven_edge, span

EXPLORATION = 2.0
FIRST_PLAY_REDUCTION = 0.2  # how much worse than its node an unvisited action is taken to be, as in Leela Zero
UNIFORM_SHARE = 0.15  # of the priors: Gumbel search trains sharp ones, which would never let some actions be tried
LONGEST_LINE = 20  # moves


@kernel
def _mean_value(edges: np.ndarray, node: Any) -> float:
    total = node.value
    for edge in edges[node.first : node.end]:
        total += edge.visits * edge.q
    return total / (1 + node.visits)


@kernel
def _best_edge(edges: np.ndarray, node: Any, exploration: float) -> int:
    tried = 0.0
    for edge in edges[node.first : node.end]:
        tried += edge.prior * (edge.visits > 0)
    unit = span(node) / 2  # the constants are for results from -1 to 1
    unvisited = _mean_value(edges, node) - unit * FIRST_PLAY_REDUCTION * np.sqrt(tried)
    best, highest, weight = NONE, -np.inf, unit * exploration * np.sqrt(1 + node.visits)
    for index in range(node.first, node.end):
        edge = edges[index]
        prior = (1 - UNIFORM_SHARE) * edge.prior + UNIFORM_SHARE / (node.end - node.first)
        q, visits = edge.q if edge.visits else unvisited, edge.visits + edge.pending
        if edge.pending:
            q = (edge.visits * edge.q + edge.pending * np.float64(node.low)) / visits
        score = q + weight * prior / (1 + visits)
        if score > highest and not (is_lost(node, edge) if node.entry == NONE else edge.proof > 0):
            best, highest = index, score
    return best


@kernel
def _root_edge(edges: np.ndarray, root: Any, exploration: float) -> int:
    proven = proven_edge(edges, root)
    if proven == NONE:
        return _best_edge(edges, root, exploration)
    for index in range(root.first, root.end):
        if not edges[index].visits:  # it may win sooner
            return index
    return proven


@kernel
def walk_down(edges: np.ndarray, nodes: np.ndarray, root: int, exploration: float) -> int:
    """To an edge that is proven or not yet expanded."""
    index = _root_edge(edges, nodes[root], exploration)
    while edges[index].child != NONE and not edges[index].proof:
        node = nodes[edges[index].child]
        index = outcome_edge(edges, node) if node.is_chance else _best_edge(edges, node, exploration)
    return index


@kernel
def _descend(nodes: np.ndarray, edges: np.ndarray, returns: np.ndarray, leaves: np.ndarray) -> None:
    for tree in range(len(leaves)):
        leaves[tree] = finish_descent(nodes, edges, returns, walk_down(edges, nodes, tree, EXPLORATION))


@kernel
def _most_visited(edges: np.ndarray, root: Any) -> int:
    best = NONE
    for index in range(root.first, root.end):
        edge = edges[index]
        if not is_lost(root, edge) and (best == NONE or (edge.visits, edge.q) > (edges[best].visits, edges[best].q)):
            best = index
    return best


@kernel
def chosen_edge(edges: np.ndarray, node: Any) -> int:
    proven = proven_edge(edges, node)
    return _most_visited(edges, node) if proven == NONE else proven


@kernel
def _conclude(nodes: np.ndarray, edges: np.ndarray, found: Findings) -> None:
    for tree in range(len(found.action)):
        root = nodes[tree]
        proven = proven_edge(edges, root)
        for edge in edges[root.first : root.end]:
            found.policy[tree, edge.action] = edge.visits / root.visits
        found.action[tree] = edges[chosen_edge(edges, root)].action
        found.value[tree] = _mean_value(edges, root) if proven == NONE else edges[proven].q


def variation(trees: Trees, index: int) -> list[int]:
    """The action of an edge, and the moves that a search of any kind expects after it, until chance comes in."""
    moves = [int(trees.edges["action"][index])]
    while len(moves) < LONGEST_LINE and (node := trees.edges["child"][index]) != NONE and trees.nodes["visits"][node]:
        if trees.nodes["is_chance"][node]:
            break
        index = chosen_edge(trees.edges, trees.nodes[node])
        moves.append(int(trees.edges["action"][index]))
    return moves


class PuctSearch(Search):
    """Its policy is the share of the visits, so it needs at least one simulation."""

    def _begin(self, count: int) -> Callable[[np.ndarray], None]:
        return lambda leaves: _descend(self.trees.nodes, self.trees.edges, self.trees.returns, leaves)

    def _conclude(self, found: Findings) -> None:
        _conclude(self.trees.nodes, self.trees.edges, found)

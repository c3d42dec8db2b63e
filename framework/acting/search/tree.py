"""The trees of many games, in one array of nodes and one of edges. The roots are the first nodes.

A node's value is player 0's, and an edge's is that of the player who takes it. So nothing assumes that the players
alternate. Results that are certain are passed up as proofs (Winands et al. 2008, "Monte-Carlo tree search solver").
Below the root, a proven edge is not searched again: it sets a floor under the values that pass through its node.
"""

from typing import Any

import numpy as np

from forward_models.games.base import Positions
from forward_models.kernels import kernel

NONE = -1
WIN, LOSS = 1.0, -1.0
NODE = np.dtype(
    [
        ("sign", np.float32),  # 1 where player 0 moves, else -1
        ("value", np.float32),  # the network's
        ("floor", np.float32),  # what its mover can be sure of, by its best proven edge
        ("first", np.int32),  # its edges are edges[first:end], one for each legal action
        ("end", np.int32),
        ("entry", np.int32),  # the edge that leads to it
        ("visits", np.int32),  # of all its edges
        ("most_visits", np.int32),  # of any one
    ]
)
EDGE = np.dtype(
    [
        ("parent", np.int32),
        ("child", np.int32),
        ("action", np.int32),
        ("logit", np.float32),
        ("prior", np.float32),
        ("visits", np.int32),
        ("q", np.float32),  # the mean of its simulations, or once it is proven its exact value
        ("proof", np.int32),  # if it is proven, the moves to the end, this one included; else 0
        ("pending", np.int32),  # simulations under way through it, which count as losses for now
    ]
)


@kernel
def proven_edge(edges: np.ndarray, node: Any) -> int:
    """The best edge, if that is certain. Among equals it is the quickest to win or the slowest to lose."""
    best, unknown = NONE, False
    for index in range(node.first, node.end):
        edge = edges[index]
        if not edge.proof:
            unknown = True
        elif best == NONE or (edge.q, -edge.q * edge.proof) > (edges[best].q, -edges[best].q * edges[best].proof):
            best = index
    return best if best != NONE and (edges[best].q == WIN or not unknown) else NONE


@kernel
def is_lost(edge: Any) -> bool:
    return edge.proof > 0 and edge.q == LOSS


@kernel
def back_up(nodes: np.ndarray, edges: np.ndarray, index: int, value: float, proof: int) -> None:
    """Count a simulation that ended below an edge. With a `proof`, `value` is exact."""
    while index != NONE:
        edge = edges[index]
        node = nodes[edge.parent]
        edge.visits += 1
        node.visits += 1
        node.most_visits = max(node.most_visits, edge.visits)
        if proof:
            edge.q, edge.proof = node.sign * value, proof
            node.floor = max(node.floor, edge.q)
            best = proven_edge(edges, node)
            value, proof = (value, 0) if best == NONE else (node.sign * edges[best].q, edges[best].proof + 1)
        else:
            edge.q += (node.sign * value - edge.q) / edge.visits
        index, value = node.entry, node.sign * max(node.sign * value, node.floor)


@kernel
def finish_descent(nodes: np.ndarray, edges: np.ndarray, index: int) -> int:
    """The edge to expand; or NONE for a proven one, whose simulation needs no network."""
    edge = edges[index]
    if not edge.proof:
        return index
    back_up(nodes, edges, index, np.float64(nodes[edge.parent].sign * edge.q), np.int64(edge.proof))
    return NONE


@kernel
def _add_edges(edges: np.ndarray, first: int, parent: int, legal: np.ndarray, logits: np.ndarray) -> int:
    end, highest, total = first, -np.inf, 0.0
    for action in range(len(legal)):
        if legal[action]:
            edge = edges[end]
            edge.parent, edge.child, edge.action, edge.logit = parent, NONE, action, logits[action]
            edge.visits, edge.q, edge.proof, edge.pending = 0, 0, 0, 0
            end, highest = end + 1, max(highest, logits[action])
    for edge in edges[first:end]:
        edge.logit -= highest
        edge.prior = max(np.exp(edge.logit), 1e-30)
        total += edge.prior
    for edge in edges[first:end]:
        edge.prior /= total
    return end


@kernel
def _expand(
    nodes: np.ndarray,
    edges: np.ndarray,
    used: tuple[int, int],
    entries: np.ndarray,
    seen: tuple[np.ndarray, np.ndarray, np.ndarray],
    logits: np.ndarray,
    values: np.ndarray,
) -> tuple[int, int]:
    (number, first), (legal, movers, results), evaluated = used, seen, 0
    for row in range(len(entries)):
        if not np.isnan(results[row]):
            back_up(nodes, edges, entries[row], np.float64(results[row]), 1)
            continue
        node = nodes[number]
        node.sign, node.floor = 1 - 2 * movers[row], LOSS
        node.value, node.entry, node.visits, node.most_visits = node.sign * values[evaluated], entries[row], 0, 0
        node.first, node.end = first, _add_edges(edges, first, number, legal[row], logits[evaluated])
        if node.entry != NONE:
            edges[node.entry].child = number
        back_up(nodes, edges, entries[row], np.float64(node.value), 0)
        number, first, evaluated = number + 1, int(node.end), evaluated + 1
    return number, first


def with_room(array: np.ndarray, used: int, needed: int) -> np.ndarray:
    if needed <= len(array):
        return array
    larger = np.empty((2 * needed, *array.shape[1:]), array.dtype)
    larger[:used] = array[:used]
    return larger


class Trees:
    """The arrays grow as they must, and serve one search after another."""

    def __init__(self) -> None:
        self.nodes, self.edges, self.states = np.empty(0, NODE), np.empty(0, EDGE), np.empty(0)
        self.used = 0, 0  # nodes and edges

    def clear(self, like: np.ndarray) -> None:
        self.used = 0, 0
        if (like.dtype, like.shape[1:]) != (self.states.dtype, self.states.shape[1:]):
            self.states = like[:0]

    def edge_of(self, node: int, action: int) -> int:
        first, end = self.nodes["first"][node], self.nodes["end"][node]
        return int(first + np.flatnonzero(self.edges["action"][first:end] == action)[0])

    def moves(self, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The states that these edges leave, and their actions."""
        return self.states[self.edges["parent"][entries]], self.edges["action"][entries]

    def expand(
        self, entries: np.ndarray, states: np.ndarray, seen: Positions, logits: np.ndarray, values: np.ndarray
    ) -> None:
        """Add the positions behind these edges, or roots for NONE. The network's outputs are for the ongoing ones."""
        nodes, edges = self.used
        self.nodes, self.states = (with_room(part, nodes, nodes + len(values)) for part in (self.nodes, self.states))
        self.edges = with_room(self.edges, edges, edges + int(np.count_nonzero(seen.legal)))
        self.states[nodes : nodes + len(values)] = states if len(values) == len(states) else states[seen.ongoing]
        self.used = _expand(self.nodes, self.edges, self.used, entries, seen[1:], logits, values)

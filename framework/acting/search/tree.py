"""The trees of many games, in one array of nodes and one of edges. The roots are the first nodes.

A simulation brings back a return for each player, which includes what was earned on the way. A node's value and its
edges' are those of its mover, so nothing assumes that the players alternate, or that they are two.

Results that are certain are passed up as proofs (Winands et al. 2008, "Monte-Carlo tree search solver").
Below the root, a proven edge is not searched again: it sets a floor under the values that pass through its node.

A move with chance leads to a chance node, whose edges are samples of what may happen. It is never proven.
"""

from typing import Any

import numpy as np

from forward_models.games.base import BatchedGame, Positions
from forward_models.kernels import kernel

NONE = -1
WIN, LOSS = 1.0, -1.0  # in a duel
LATEST = 0  # the row of `returns` for the network's estimate. Each of the others holds an end of the game.
OUTCOMES, WIDENING = 24, 2.5  # a chance node tries this many at most, and about this times √visits
LEAST_SPAN = 1e-6  # of the values' size, below which their differences are rounding
NODE = np.dtype(
    [
        ("mover", np.int32),
        ("is_chance", np.bool_),
        ("is_duel", np.bool_),
        ("value", np.float32),  # the network's
        ("low", np.float32),  # the range of its values: all that a duel allows, and otherwise as far as it has seen
        ("high", np.float32),
        ("floor", np.float32),  # what its mover can be sure of, by its best proven edge
        ("ending", np.int32),  # the row of `returns` for that floor
        ("first", np.int32),  # its edges are edges[first:end], one for each legal action
        ("end", np.int32),
        ("entry", np.int32),  # the edge that leads to it
        ("visits", np.int32),  # of all its edges
        ("most_visits", np.int32),  # of any one
    ],
    align=True,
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
        ("ending", np.int32),  # the row of `returns` for that end
        ("pending", np.int32),  # simulations under way through it, which count as losses for now
    ]
)


@kernel
def span(node: Any) -> float:
    """The unit in which its values are compared, so that a game may have any."""
    least = LEAST_SPAN * max(abs(node.low), abs(node.high), 1e-20)
    return max(np.float64(node.high) - node.low, least)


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
    if best == NONE or (unknown and not (node.is_duel and edges[best].q == WIN)):
        return NONE
    return best


@kernel
def is_lost(node: Any, edge: Any) -> bool:
    return node.is_duel and edge.proof > 0 and edge.q == LOSS


@kernel
def outcome_edge(edges: np.ndarray, node: Any) -> int:
    """Of a chance node. They get equal visits, so that their mean is the expectation."""
    best = node.first
    for index in range(node.first, node.first + min(int(np.ceil(WIDENING * np.sqrt(1 + node.visits))), OUTCOMES)):
        if edges[index].visits + edges[index].pending < edges[best].visits + edges[best].pending:
            best = index
    return best


@kernel
def back_up(nodes: np.ndarray, edges: np.ndarray, returns: np.ndarray, index: int, row: int, proof: int) -> None:
    """Count a simulation that ended below an edge, with this row of `returns`. With a `proof`, that is exact."""
    while index != NONE:
        edge = edges[index]
        node = nodes[edge.parent]
        edge.visits += 1
        node.visits += 1
        node.most_visits = max(node.most_visits, edge.visits)
        if proof:
            edge.q, edge.proof, edge.ending = returns[row, node.mover], proof, row
            row, proof = _pass_proof(edges, node, edge)
        else:
            edge.q += (np.float64(returns[row, node.mover]) - edge.q) / edge.visits
        node.low, node.high = min(node.low, edge.q), max(node.high, edge.q)
        if returns[row, node.mover] < node.floor:
            row = int(node.ending)
        index = node.entry


@kernel
def _pass_proof(edges: np.ndarray, node: Any, edge: Any) -> tuple[int, int]:
    """What goes up from a node one of whose edges is proven: a row of `returns`, and the node's proof if it has one."""
    if node.is_chance:
        return int(edge.ending), 0
    if edge.q > node.floor:
        node.floor, node.ending = edge.q, edge.ending
    best = proven_edge(edges, node)
    if best == NONE:
        return int(edge.ending), 0
    return int(edges[best].ending), edges[best].proof + 1


@kernel
def finish_descent(nodes: np.ndarray, edges: np.ndarray, returns: np.ndarray, index: int) -> int:
    """The edge to expand; or NONE for a proven one, whose simulation needs no network."""
    edge = edges[index]
    if not edge.proof:
        return index
    back_up(nodes, edges, returns, index, np.int64(edge.ending), np.int64(edge.proof))
    return NONE


@kernel
def _start_edge(edge: Any, parent: int, action: int, logit: float) -> None:
    edge.parent, edge.child, edge.action, edge.logit = parent, NONE, action, logit
    edge.visits, edge.q, edge.proof, edge.pending = 0, 0, 0, 0


@kernel
def _start_node(edges: np.ndarray, node: Any, number: int, entry: int, first: int, end: int) -> None:
    node.floor, node.visits, node.most_visits = -np.inf, 0, 0
    node.entry, node.first, node.end = entry, first, end
    if entry != NONE:
        edges[entry].child = number


@kernel
def _add_edges(edges: np.ndarray, first: int, parent: int, legal: np.ndarray, logits: np.ndarray) -> int:
    end, highest, total = first, -np.inf, 0.0
    for action in range(len(legal)):
        if legal[action]:
            _start_edge(edges[end], parent, action, logits[action])
            end, highest = end + 1, max(highest, logits[action])
    for edge in edges[first:end]:
        edge.logit -= highest
        edge.prior = max(np.exp(edge.logit), 1e-30)
        total += edge.prior
    for edge in edges[first:end]:
        edge.prior /= total
    return end


@kernel
def _add_chance_nodes(nodes: np.ndarray, edges: np.ndarray, number: int, first: int, entries: np.ndarray) -> None:
    """One behind each of these edges, which then gives way to that of its first outcome."""
    for row in range(len(entries)):
        entry = edges[entries[row]]
        nodes[number] = nodes[entry.parent]
        nodes[number].is_chance = True
        _start_node(edges, nodes[number], number, entries[row], first, first + OUTCOMES)
        for edge in edges[first : first + OUTCOMES]:
            _start_edge(edge, number, entry.action, 0.0)
        entries[row] = first
        number, first = number + 1, first + OUTCOMES


@kernel
def _write_returns(out: np.ndarray, earned: np.ndarray, mover: int, to_come: np.ndarray) -> None:
    """`to_come` begins with the mover's. In a duel, nothing is `earned` on the way, and one number tells all."""
    if not len(earned):
        out[mover], out[1 - mover] = to_come[0], -to_come[0]
        return
    for player in range(len(out)):
        out[player] = earned[player]
    for place in range(len(to_come)):
        out[(mover + place) % len(out)] += to_come[place]


@kernel
def _expand(
    tree: tuple[np.ndarray, np.ndarray, np.ndarray],
    used: tuple[int, int, int],
    entries: np.ndarray,
    seen: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    logits: np.ndarray,
    values: np.ndarray,
) -> tuple[int, int, int]:
    (nodes, edges, returns), (number, first, ending), (legal, movers, results, earned) = tree, used, seen
    evaluated, is_duel = 0, not earned.shape[1]
    for row in range(len(entries)):
        if not np.isnan(results[row]):
            _write_returns(returns[ending], earned[row], 0, results[row : row + is_duel])
            back_up(nodes, edges, returns, entries[row], ending, np.int64(1))
            ending += 1
            continue
        _write_returns(returns[LATEST], earned[row], movers[row], values[evaluated])
        node, end = nodes[number], _add_edges(edges, first, number, legal[row], logits[evaluated])
        _start_node(edges, node, number, entries[row], first, end)
        node.mover, node.value, node.is_chance, node.is_duel = movers[row], returns[LATEST, movers[row]], False, is_duel
        node.low, node.high = (LOSS, WIN) if is_duel else (np.float64(node.value), np.float64(node.value))
        back_up(nodes, edges, returns, entries[row], np.int64(LATEST), np.int64(0))
        number, first, evaluated = number + 1, end, evaluated + 1
    return number, first, ending


def with_room(array: np.ndarray, used: int, needed: int) -> np.ndarray:
    if needed <= len(array):
        return array
    larger = np.empty((2 * needed, *array.shape[1:]), array.dtype)
    larger[:used] = array[:used]
    return larger


class Trees:
    """The arrays grow as they must, and serve one search after another."""

    def __init__(self, game: BatchedGame) -> None:
        self._game = game
        self.nodes, self.edges, self.states = np.empty(0, NODE), np.empty(0, EDGE), np.empty(0)
        self.returns = np.zeros((1, game.num_players), np.float32)
        self.used, self._endings = (0, 0), LATEST + 1  # nodes and edges; rows of `returns`

    def clear(self, like: np.ndarray) -> None:
        self.used, self._endings = (0, 0), LATEST + 1
        if (like.dtype, like.shape[1:]) != (self.states.dtype, self.states.shape[1:]):
            self.states = like[:0]

    def edge_of(self, node: int, action: int) -> int:
        first, end = self.nodes["first"][node], self.nodes["end"][node]
        return int(first + np.flatnonzero(self.edges["action"][first:end] == action)[0])

    def follow(self, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The edges to expand in place of these, which differ where chance has come in, and the states behind them."""
        parents, actions = self.edges["parent"][entries], self.edges["action"][entries]
        if not self._game.moves_have_chance:
            return entries, self._game.step(self.states[parents], actions)
        are_outcomes = self.nodes["is_chance"][parents]
        draws = np.where(are_outcomes, entries - self.nodes["first"][parents], 0)
        following, by_chance = self._game.imagine(self.states[parents], actions, draws)
        (nodes, edges), new = self.used, np.flatnonzero(by_chance & ~are_outcomes)
        self._make_room(len(new), len(new) * OUTCOMES)
        self.states[nodes : nodes + len(new)] = self.states[parents[new]]
        _add_chance_nodes(self.nodes, self.edges, nodes, edges, firsts := entries[new])
        self.used, entries = (nodes + len(new), edges + len(new) * OUTCOMES), entries.copy()
        entries[new] = firsts
        return entries, following

    def _make_room(self, more_nodes: int, more_edges: int) -> None:
        nodes, edges = self.used
        self.nodes, self.states = (with_room(part, nodes, nodes + more_nodes) for part in (self.nodes, self.states))
        self.edges = with_room(self.edges, edges, edges + more_edges)

    def expand(
        self, entries: np.ndarray, states: np.ndarray, seen: Positions, logits: np.ndarray, values: np.ndarray
    ) -> None:
        """Add the positions behind these edges, or roots for NONE. The network's outputs are for the ongoing ones."""
        nodes, count = self.used[0], len(values)
        self._make_room(count, int(np.count_nonzero(seen.legal)))
        self.returns = with_room(self.returns, self._endings, self._endings + len(states) - count)
        self.states[nodes : nodes + count] = states if count == len(states) else states[seen.ongoing]
        earned = np.empty((len(states), 0), np.float32) if seen.earned is None else seen.earned
        tree, parts = (self.nodes, self.edges, self.returns), (seen.legal, seen.mover, seen.result, earned)
        values = values[:, None] if values.ndim == 1 else values
        nodes, edges, self._endings = _expand(tree, (*self.used, self._endings), entries, parts, logits, values)
        self.used = nodes, edges

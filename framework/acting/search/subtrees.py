"""Parts of a single tree. Its root is node 0, and a node comes after its parent."""

import numpy as np

from forward_models.kernels import allocating_kernel
from framework.acting.search.tree import NONE, Trees


@allocating_kernel
def branches(nodes: np.ndarray, edges: np.ndarray, count: int) -> np.ndarray:
    """For each node but the root, the root's edge that it lies under."""
    under = np.zeros(count, np.int64)
    for node in range(1, count):
        parent = edges[nodes[node].entry].parent
        under[node] = under[parent] if parent else nodes[node].entry
    return under


@allocating_kernel
def _copy(
    nodes: np.ndarray, edges: np.ndarray, root: int, mask: np.ndarray, new_nodes: np.ndarray, new_edges: np.ndarray
) -> tuple[np.ndarray, int]:
    """Breadth first. Returns the old number of each new node, and the number of edges."""
    kept, entries, number, end = [root], [NONE], 0, 0
    while number < len(kept):
        new_nodes[number] = nodes[kept[number]]
        node, first = new_nodes[number], end
        for index in range(node.first, node.end):
            if number or mask[edges[index].action]:
                new_edges[end] = edges[index]
                new_edges[end].parent = number
                if edges[index].child != NONE:
                    new_edges[end].child = len(kept)
                    kept.append(edges[index].child)
                    entries.append(end)
                end += 1
        node.first, node.end, node.entry = first, end, entries[number]
        number += 1
    return np.array(kept), end


def keep_subtree(trees: Trees, root: int, mask: np.ndarray) -> np.ndarray:
    """Make a node the root, with only the actions of `mask`. Returns the old numbers of the nodes that stay."""
    nodes, edges = np.empty_like(trees.nodes[: trees.used[0]]), np.empty_like(trees.edges[: trees.used[1]])
    kept, end = _copy(trees.nodes, trees.edges, root, mask, nodes, edges)
    trees.nodes, trees.edges, trees.states, trees.used = nodes, edges, trees.states[kept], (len(kept), end)
    ours = edges[: nodes["end"][0]]
    ours["prior"] /= ours["prior"].sum()
    nodes["visits"][0], nodes["most_visits"][0] = ours["visits"].sum(), ours["visits"].max()
    return kept

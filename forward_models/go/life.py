"""Stones and territory that stay a side's even if it always passes (Benson 1976)."""

import numpy as np

from forward_models.go.rules import CELLS, EDGE, EMPTY, NEIGHBOURS, NOWHERE
from forward_models.kernels import allocating_kernel, kernel


@allocating_kernel
def _components(included: np.ndarray) -> tuple[np.ndarray, int]:
    """For each cell, the number of its connected part, or NOWHERE; and how many parts there are."""
    labels, waiting, count = np.full(CELLS, NOWHERE, np.int32), np.empty(CELLS, np.int32), 0
    for start in range(CELLS):
        if not included[start] or labels[start] != NOWHERE:
            continue
        labels[start], waiting[0], length = count, start, 1
        while length:
            length -= 1
            cell = waiting[length]
            for offset in NEIGHBOURS:
                if included[cell + offset] and labels[cell + offset] == NOWHERE:
                    labels[cell + offset], waiting[length] = count, cell + offset
                    length += 1
        count += 1
    return labels, count


@kernel
def _side_of(chains: np.ndarray, cell: int, chain: int) -> int:
    """The first of the cell's neighbours that belongs to the chain, or NOWHERE."""
    for side in range(len(NEIGHBOURS)):
        if chains[cell + NEIGHBOURS[side]] == chain:
            return side
    return NOWHERE


@allocating_kernel
def _served(board: np.ndarray, chains: np.ndarray, regions: np.ndarray, count: int, suicide: bool) -> np.ndarray:
    """[regions, 4]: the chains to which a region is an eye, because they touch all its empty points.

    Where suicide is legal, the other side can empty the points of its own stones too.
    """
    served, is_met = np.full((count, len(NEIGHBOURS)), NOWHERE, np.int32), np.zeros(count, np.bool_)
    for cell in range(CELLS):
        region = regions[cell]
        if region == NOWHERE or not (suicide or board[cell] == EMPTY):
            continue
        for side in range(len(NEIGHBOURS)):
            if is_met[region]:
                if _side_of(chains, cell, served[region, side]) == NOWHERE:
                    served[region, side] = NOWHERE
            elif _side_of(chains, cell, chains[cell + NEIGHBOURS[side]]) == side:
                served[region, side] = chains[cell + NEIGHBOURS[side]]
        is_met[region] = True
    return served


@allocating_kernel
def _survivors(
    chains: np.ndarray, count: int, regions: np.ndarray, served: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The chains that have two eyes enclosed by such chains alone, and the regions that are so enclosed."""
    is_enclosed, has_changed = np.ones(len(served), np.bool_), True
    eyes = np.zeros(count, np.int32)
    while has_changed:
        eyes[:], has_changed = 0, False
        for region in range(len(served)):
            for chain in served[region]:
                if chain != NOWHERE and is_enclosed[region]:
                    eyes[chain] += 1
        for cell in range(CELLS):
            if chains[cell] == NOWHERE or eyes[chains[cell]] >= 2:
                continue
            for offset in NEIGHBOURS:
                region = regions[cell + offset]
                if region != NOWHERE and is_enclosed[region]:
                    is_enclosed[region], has_changed = False, True
    return eyes >= 2, is_enclosed


@allocating_kernel
def pass_alive(board: np.ndarray, colour: int, suicide: bool) -> np.ndarray:
    """By cell: the stones of `colour` that cannot be captured, and what they enclose that has no room for two eyes."""
    chains, chain_count = _components(board == colour)
    regions, region_count = _components((board != colour) & (board != EDGE))
    served = _served(board, chains, regions, region_count, suicide)
    is_alive, is_enclosed = _survivors(chains, chain_count, regions, served)
    inner_points, found = np.zeros(region_count, np.int32), np.zeros(CELLS, np.bool_)
    for cell in range(CELLS):
        if regions[cell] != NOWHERE:
            touches = False
            for offset in NEIGHBOURS:
                touches |= board[cell + offset] == colour
            inner_points[regions[cell]] += not touches
    for cell in range(CELLS):
        if chains[cell] != NOWHERE:
            found[cell] = is_alive[chains[cell]]
        elif regions[cell] != NOWHERE:
            found[cell] = is_enclosed[regions[cell]] and inner_points[regions[cell]] < 2
    return found

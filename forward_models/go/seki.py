"""Finds the eyes in a seki, which Japanese rules do not count."""

from collections.abc import Iterator

import numpy as np

from forward_models.go.rules import BLACK, EMPTY, WHITE

ONE_EYE = 2  # points that can never make two eyes
BIG_EYE = 6  # and that need not


def neighbours_in(points: np.ndarray) -> np.ndarray:
    """For each point of the board, how many of `points` are next to it."""
    padded = np.pad(points, 1).astype(np.int8)
    return padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]


def _regions(points: np.ndarray) -> Iterator[np.ndarray]:
    left = points.copy()
    while left.any():
        region = np.zeros_like(left)
        region.flat[left.argmax()] = True
        while ((larger := (region | (neighbours_in(region) > 0)) & points) != region).any():
            region = larger
        left &= ~region
        yield region


def _is_false(eye: np.ndarray, theirs: np.ndarray) -> bool:
    if eye.sum() > 1:
        return False
    row, column = np.argwhere(eye)[0]
    corners = np.pad(theirs, 1)[row : row + 3 : 2, column : column + 3 : 2]
    at_edge = row in (0, len(eye) - 1) or column in (0, len(eye) - 1)
    return bool(corners.sum() + at_edge >= 2)


def _is_nakade(eye: np.ndarray) -> bool:
    """Whether the other side could keep this space from becoming two eyes."""
    neighbours = neighbours_in(eye)[eye]
    size, most = len(neighbours), neighbours.max()
    has_square = neighbours.sum() == 2 * size
    return size <= 3 or most == size - 1 or (has_square and most >= size - 2)


def eyes_in_seki(stones: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """All by [row, column], once the dead stones are off. A group that lives without two eyes lives in seki."""
    neutral = owners == EMPTY
    weak: list[tuple[np.ndarray, np.ndarray, int]] = []  # a group's neutral points, its empty ones, its eye's size
    for colour in (BLACK, WHITE):
        for group in _regions((owners == colour) | neutral):  # with all that it could still connect to
            empty = group & (owners == colour) & (stones == EMPTY)
            if (group & (stones == colour)).any() and (group & neutral).any() and empty.sum() <= BIG_EYE:
                eyes = [eye for eye in _regions(empty) if not _is_false(eye, stones == -colour)]
                if len(eyes) < 2 and all(map(_is_nakade, eyes)):
                    weak.append((group & neutral, empty, int(sum(map(np.sum, eyes)))))
    found = np.zeros(stones.shape, bool)
    for shared, empty, eye_size in weak:
        if eye_size <= ONE_EYE or sum((shared & other).any() for other, _, _ in weak) > 1:
            found |= empty
    return found

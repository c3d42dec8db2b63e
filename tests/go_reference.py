"""A slow, plain Go board and encoder, written from the list of planes. Points are (row, column); a pass is None."""

import math
import random

import numpy as np

from forward_models.go.format import GoFormat
from forward_models.records.index import index_games


class Board:
    def __init__(self, size, setup):
        self.size = size
        self.stones = dict(setup)
        self.born = dict.fromkeys(self.stones, -1)
        self.ply = 0
        self.before_last = self.last_colour = None

    def neighbours(self, point):
        r, c = point
        around = [(r - 1, c), (r + 1, c), (r, c - 1), (r, c + 1)]
        return [p for p in around if 0 <= p[0] < self.size and 0 <= p[1] < self.size]

    def chain(self, stones, point):
        chain, liberties, todo = {point}, set(), [point]
        while todo:
            for other in self.neighbours(todo.pop()):
                if other not in stones:
                    liberties.add(other)
                elif stones[other] == stones[point] and other not in chain:
                    chain.add(other)
                    todo.append(other)
        return chain, liberties

    def after(self, colour, point):
        stones = {**self.stones, point: colour}
        for other in [*(p for p in self.neighbours(point) if stones.get(p, colour) != colour), point]:
            if other in stones:
                chain, liberties = self.chain(stones, other)
                if not liberties:
                    stones = {p: c for p, c in stones.items() if p not in chain}
        return stones

    def play(self, colour, point):
        self.before_last, self.last_colour = None, colour
        if point is not None:
            self.before_last, self.stones = self.stones, self.after(colour, point)
            self.born[point] = self.ply
        self.ply += 1

    def ko(self, colour):
        """By its definition: the capture that would bring back the position before the last move."""
        if self.last_colour == colour:
            return None
        for point in (self.before_last or {}).keys() - self.stones.keys():
            if self.after(colour, point) == self.before_last:
                return point
        return None

    def planes(self, colour, dan):
        out = np.zeros((25, self.size, self.size), np.float32)
        for point, owner in self.stones.items():
            theirs = int(owner != colour)
            if liberties := len(self.chain(self.stones, point)[1]):
                out[3 * theirs + min(liberties, 3) - 1][point] = 1
            out[7 + theirs][point] = 1
            out[10 + theirs][point] = math.exp(-0.1 * (self.ply - self.born[point]))
        if ko := self.ko(colour):
            out[6][ko] = 1
        middle = (self.size - 1) / 2
        for r, c in np.ndindex(self.size, self.size):
            out[9, r, c] = (r, c) not in self.stones
            out[12, r, c] = bool({r, c} & {0, self.size - 1})
            out[13, r, c] = math.exp(-0.5 * ((r - middle) ** 2 + (c - middle) ** 2))
            nearest = {True: math.inf, False: math.inf}
            for (y, x), owner in self.stones.items():
                nearest[owner == colour] = min(nearest[owner == colour], abs(y - r) + abs(x - c))
            out[14, r, c], out[15, r, c] = nearest[True] < nearest[False], nearest[False] < nearest[True]
        out[15 + dan] = 1
        return out


def random_game(seed, size, length):
    """Setup and moves, with passes, suicides and two moves in a row by one colour."""
    chance = random.Random(seed)
    points = list(np.ndindex(size, size))
    setup = {point: chance.choice("BW") for point in chance.sample(points, chance.choice([0, 0, 3]))}
    board, moves, colour = Board(size, setup), [], "B"
    for number in range(length):
        empty = [point for point in points if point not in board.stones]
        point = None if number and chance.random() < 0.05 else chance.choice(empty)
        board.play(colour, point)
        moves.append((colour, point))
        if chance.random() < 0.95:
            colour = "W" if colour == "B" else "B"
    return setup, moves


def to_sgf(size, setup, moves, header="BR[3d]WR[7d]"):
    def letters(point):
        return "" if point is None else chr(97 + point[1]) + chr(97 + point[0])

    stones = "".join(f"A{colour}[{letters(point)}]" for point, colour in setup.items())
    return f"(;SZ[{size}]{header}{stones}" + "".join(f";{c}[{letters(point)}]" for c, point in moves) + ")\n"


def index_go(sources, name, folder, size=None, **more):
    return index_games(sources, name, folder, GoFormat(size), **more)

"""A game's chance as a number that its state carries, so that a seed and the moves always give the same game.

A search must not see the real rolls, so it gets other ones: the draws from 1 on.
"""

import threading

import numpy as np

REAL = 0  # the draw that a game itself gets
SEEDS = 2**48  # JSON keeps these exact
_WORD, _HALF = 2**64 - 1, 2**32 - 1
_IMAGINED = 0x5851F42D4C957F2D
_STRIDES = 0x9E3779B9, 0x6A09E667  # the fractions of the golden ratio and of √2, whose multiples spread evenly


def _mixed(number: int) -> int:
    """SplitMix64."""
    number = (number + 0x9E3779B97F4A7C15) & _WORD
    number = ((number ^ number >> 30) * 0xBF58476D1CE4E5B9) & _WORD
    number = ((number ^ number >> 27) * 0x94D049BB133111EB) & _WORD
    return number ^ number >> 31


class _Dice(threading.local):
    """One generator for each thread, which is set anew for each move: making one would take ten times as long."""

    def __init__(self) -> None:
        self._bits = np.random.SFC64(0)
        self.random = np.random.Generator(self._bits)

    def prepare(self, luck: int, draw: int) -> int:
        """Set `random` for this draw, and return the luck that follows it.

        The first numbers of a search's draws are stratified, so that a few of them show most faces of a die.
        """
        offset = _mixed(luck if draw == REAL else luck ^ _IMAGINED)
        low = (offset + draw * _STRIDES[0]) & _HALF
        high = ((offset >> 32) + draw * _STRIDES[1]) & _HALF
        second = _mixed(offset + draw)
        third = _mixed(second)
        first = ((high << 32 | low) - second) & _WORD  # SFC64 begins with the sum of its first two words
        words = {"state": [first, second, third, 0]}
        self._bits.state = {"bit_generator": "SFC64", "state": words, "has_uint32": 0, "uinteger": 0}  # type: ignore[typeddict-item, unused-ignore]
        return _mixed(third)

    @property
    def was_used(self) -> bool:
        return bool(self._bits.state["state"]["state"][-1])  # its counter


DICE = _Dice()

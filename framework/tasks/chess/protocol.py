"""The lines of the Universal Chess Interface. It imports quickly, so that `uci` need not wait for the network."""

from collections.abc import Iterable
from importlib.metadata import version
from typing import TextIO

from forward_models.chess import HIGHEST_RATING
from framework.tasks.games.connection import Input

COMMANDS = (
    "uci",
    "debug",
    "isready",
    "setoption",
    "register",
    "ucinewgame",
    "position",
    "go",
    "stop",
    "ponderhit",
    "quit",
)
OVERHEAD = 50  # milliseconds


def words_of(line: str) -> list[str]:
    """From the first command on: the protocol has an engine pass over what it does not know."""
    words = line.replace("\ufeff", "").split()
    return next((words[place:] for place, word in enumerate(words) if word in COMMANDS), [])


class Connection:
    """`rating` and `samples` are the defaults that the flags have given."""

    def __init__(self, lines: Iterable[str], out: TextIO, rating: str, samples: bool) -> None:
        self._out, self._rating, self._samples = out, rating if rating.isdecimal() else "0", samples
        self.input = Input(lines, self._answer_early, lambda line: words_of(line)[:1] == ["quit"])

    def _answer_early(self, line: str) -> bool:
        if (words := words_of(line))[:1] == ["uci"]:
            self.introduce()
        return words[:1] in ([], ["uci"])

    def say(self, *lines: str) -> None:
        print(*lines, sep="\n", file=self._out, flush=True)

    def introduce(self) -> None:
        self.say(
            f"id name Moyo {version('moyo-rl')}",
            "id author the Moyo project",
            f"option name Rating type spin default {self._rating} min 0 max {HIGHEST_RATING}",
            f"option name Sample type check default {str(self._samples).lower()}",
            f"option name Move Overhead type spin default {OVERHEAD} min 0 max 10000",
            "option name Ponder type check default false",
            "uciok",
        )

"""The flags that Go adds to `moyo index` and to the commands that play."""

from dataclasses import dataclass

from framework.config.flags import REPLACE_HELP, flag
from framework.tasks.games.options import SIMULATIONS


@dataclass
class GoIndexOptions:
    """Only for Go."""

    board_size: int | None = flag(None, "keep games on this board size; 19 for a new data set", ge=5, le=19)
    max_handicap: int | None = flag(None, "keep games with at most this many handicap stones", ge=0)


@dataclass
class OwnPlanes:
    """Go's input planes."""

    feature_type: str | None = flag(None, "module:function, for a checkpoint of your own feature planes")


@dataclass
class BoardOfPlay:
    """Go's board."""

    board_size: int | None = flag(None, "the board size; the checkpoint's by default", ge=5, le=19)


@dataclass
class KomiOfPlay:
    """Go's komi."""

    komi: float | None = flag(None, "points for White; a record's by default, else 7.5, or in a handicap match 0.5")


@dataclass
class RulesOfPlay:
    """Go's rules."""

    rules: str | None = flag(None, "chinese, japanese, aga or new_zealand; a record's by default, else chinese")


@dataclass
class RankGapOfPlay:
    """Go's players."""

    rank_gap: float | None = flag(
        None, "by how many stones White is the stronger player; none by default", ge=-12, le=12
    )


@dataclass
class HandicapOptions:
    """Go's handicap."""

    handicap: int = flag(0, "stones for the later player of each pair, who then is Black in every game", ge=0, le=9)


@dataclass
class ResignOptions:
    """The engine."""

    resign: float = flag(0.05, "with search, resign below this chance of winning; 0 never resigns", ge=0, le=0.5)


@dataclass
class ReviewOptions:
    """The review."""

    out: str = flag("review.html", "the file to write: a page, or with .sgf a record with comments and variations")
    replace: bool = flag(False, REPLACE_HELP)
    player: str | None = flag(None, "sum up the games of this name; in a folder, by default the one with the most")
    simulations: int | None = flag(
        None, "simulations for each position; 100 by default, or 0 if the network has no value head", **SIMULATIONS
    )
    progress: bool | None = flag(None, "show a progress bar; on by default in a terminal")
    encoding: str | None = flag(None, "the text encoding of the game, such as utf-8 or gbk; detected by default")

"""The flags of the commands that play. This module stays free of torch, for `--help`."""

from dataclasses import dataclass
from typing import Any

from framework.config.flags import flag
from framework.config.games import GAME_HELP, MAX_SIMULATIONS

_SIMULATIONS: dict[str, Any] = {"ge": 0, "le": MAX_SIMULATIONS}


@dataclass
class PlayerOptions:
    """The player."""

    rank: str | None = flag(None, "whose style to play, such as 1d or 9p, if trained with --userank; 9d by default")
    device: str = flag("auto", "auto, cpu, cuda, cuda:N or mps")
    model_name: str | None = flag(None, "module:function, for a checkpoint of your own network")
    feature_type: str | None = flag(None, "module:function, for a checkpoint of your own planes")
    encoder: str | None = flag(None, "module:function, for a checkpoint of a game with your own feature extractor")

    def changes(self) -> dict[str, Any]:
        """To the checkpoint's options."""
        return {name: value for name, value in vars(self).items() if value and name != "rank"}


@dataclass
class SearchOptions:
    """The game and the search."""

    game: str | None = flag(None, f"{GAME_HELP}; the checkpoint's by default, but your own must be named again")
    simulations: int | None = flag(
        None, "simulations of the search for each move, or 0 for none; as in training by default", **_SIMULATIONS
    )


@dataclass
class MatchOptions:
    """The match."""

    opponent: str | None = flag(None, "another checkpoint, random, or the command of a GTP engine in quotes (required)")
    opponent_simulations: int | None = flag(None, "the opponent's, if not --simulations", **_SIMULATIONS)
    games: int = flag(10, "games to play; each opening is played from both sides", gt=0)
    opening_moves: int | None = flag(
        None, "moves that are drawn for both sides; 4 by default, or outside Go 0 against random", ge=0, le=12
    )
    seed: int = flag(0, "seeds the openings", ge=0)
    out: str | None = flag(None, "the folder for the records of the games; a new one under matches/ by default")

    def simulations_of_opponent(self, search: SearchOptions) -> int | None:
        return search.simulations if self.opponent_simulations is None else self.opponent_simulations


@dataclass
class GoMatchOptions(MatchOptions):
    """Only for Go."""

    board_size: int | None = flag(None, "lines on the board; the checkpoint's by default", ge=5, le=19)
    komi: float = flag(7.5, "points added to White's score")
    timeout: float = flag(300.0, "seconds to wait for an answer of the engine", gt=0, le=1e6)


@dataclass
class PersonOptions:
    """Your side."""

    second: bool = flag(False, "be the second player")
    board_size: int | None = flag(None, "in Go, lines on the board; the checkpoint's by default", ge=5, le=19)


@dataclass
class ReviewOptions:
    """The page."""

    out: str = flag("review.html", "the file to write")
    encoding: str | None = flag(None, "of the game's file, such as utf-8 or gbk; detected by default")

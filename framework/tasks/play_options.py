"""The flags of the commands that play. This module stays free of torch, for `--help`."""

from dataclasses import dataclass
from typing import Any

from framework.config.flags import REPLACE_HELP, flag
from framework.config.games import GAME_HELP, MAX_SIMULATIONS

_SIMULATIONS: dict[str, Any] = {"ge": 0, "le": MAX_SIMULATIONS}


@dataclass
class PlayerOptions:
    """The player."""

    rank: str | None = flag(None, "the rank to imitate, if the network was trained with --userank; 9d by default")
    device: str = flag("auto", "auto, cpu, cuda, cuda:N or mps")
    model_name: str | None = flag(None, "module:function, for a checkpoint of your own network")
    feature_type: str | None = flag(None, "module:function, for a checkpoint of your own feature planes")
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
class ThinkingOptions:
    """Search on a clock, in Go."""

    seconds: float | None = flag(
        None, "the time limit for a move; in `moyo gtp`, 1 by default if the network has a value head", gt=0
    )


@dataclass
class EngineOptions:
    """The engine."""

    rules: str = flag("chinese", "chinese, japanese, aga or new_zealand, until the controller or a record names others")
    resign: float = flag(0.05, "with search, resign below this chance of winning; 0 never resigns", ge=0, le=0.5)
    T: float = flag(0.7, "the temperature of the opening moves; 0 always plays the best", ge=0, le=100)
    seed: int | None = flag(None, "seeds the openings; by default they differ with each start", ge=0)


@dataclass
class MatchOptions:
    """The match."""

    opponent: str | None = flag(None, "the last player: a checkpoint, random, or the command of a GTP engine in quotes")
    opponent_simulations: int | None = flag(None, "override --simulations for the last player", **_SIMULATIONS)
    games: int = flag(10, "games for each pair of players; each opening is played from both sides", gt=0)
    opening_moves: int | None = flag(
        None, "the length of the random openings; 4 by default, but 0 against random outside Go", ge=0, le=12
    )
    seed: int = flag(0, "seeds the openings", ge=0)
    out: str | None = flag(None, "the folder of a new or unfinished match; a new one under matches/ by default")
    nthread: int | None = flag(None, "games to play in parallel; by default one for each core, up to 8", gt=0, le=256)


@dataclass
class GoMatchOptions(MatchOptions):
    """Only for Go."""

    board_size: int | None = flag(None, "the board size; the checkpoint's by default", ge=5, le=19)
    komi: float | None = flag(None, "points added to White's score; 7.5 by default, or 0.5 with a handicap")
    handicap: int = flag(0, "stones for the later player of each pair, who then is Black in every game", ge=0, le=9)
    timeout: float = flag(300.0, "seconds to wait for an answer of the engine", gt=0, le=1e6)


@dataclass
class PersonOptions:
    """Your side."""

    second: bool = flag(False, "be the second player")
    board_size: int | None = flag(None, "in Go, the board size; the checkpoint's by default", ge=5, le=19)


@dataclass
class ReviewOptions:
    """The review."""

    out: str = flag("review.html", "the file to write: a page, or with .sgf a record with comments and variations")
    replace: bool = flag(False, REPLACE_HELP)
    simulations: int | None = flag(
        None,
        "simulations for each position; 100 by default, or 0 if the network has no value head",
        **_SIMULATIONS,
    )
    progress: bool | None = flag(None, "show a progress bar; on by default in a terminal")
    encoding: str | None = flag(None, "the text encoding of the game, such as utf-8 or gbk; detected by default")

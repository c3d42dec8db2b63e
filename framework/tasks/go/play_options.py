"""The flags of the commands that play. This module stays free of torch, for `--help`."""

from dataclasses import dataclass

from framework.config.flags import flag


@dataclass
class PlayerOptions:
    """The player."""

    rank: str | None = flag(None, "whose style to play, such as 1d or 9p, if trained with --userank; 9d by default")
    device: str = flag("auto", "auto, cpu, cuda, cuda:N or mps")
    model_name: str | None = flag(None, "module:function, for a checkpoint of your own network")
    feature_type: str | None = flag(None, "module:function, for a checkpoint of your own planes")


@dataclass
class MatchOptions:
    """The match."""

    opponent: str | None = flag(None, "another checkpoint, or the command of a GTP engine in quotes (required)")
    games: int = flag(10, "games to play; each opening is played with both colours", gt=0)
    board_size: int | None = flag(None, "lines on the board; the checkpoint's by default", ge=5, le=19)
    komi: float = flag(7.5, "points added to White's score")
    opening_moves: int = flag(4, "moves that are drawn from the checkpoint's policy for both sides", ge=0, le=12)
    seed: int = flag(0, "seeds the openings", ge=0)
    out: str | None = flag(None, "the folder for the SGF files; a new one under matches/ by default")
    timeout: float = flag(300.0, "seconds to wait for an answer of the engine", gt=0, le=1e6)


@dataclass
class ReviewOptions:
    """The page."""

    out: str = flag("review.html", "the file to write")
    encoding: str | None = flag(None, "of the game's file, such as utf-8 or gbk; detected by default")

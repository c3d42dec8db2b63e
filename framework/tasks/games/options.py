"""The flags of records, and of the commands that play. This module stays free of torch, for `--help`."""

from dataclasses import dataclass
from typing import Any

from pydantic import PositiveFloat

from forward_models.games.names import KNOWN
from framework.config.experience import DataSetOptions
from framework.config.flags import Trait, flag
from framework.config.games import MAX_SIMULATIONS, TeacherOptions
from framework.config.options import Options, view
from framework.io.run_folder import absolute

SIMULATIONS: dict[str, Any] = {"ge": 0, "le": MAX_SIMULATIONS}
MIN_TIME_HELP = "keep games in which a player has this many seconds or more for 40 moves; 480 leaves out blitz"


@dataclass
class GameRecordOptions(DataSetOptions):
    """Recorded games."""

    game: str | None = flag(None, "the data set's game, which only a game of your own must name again", Trait.CODE)
    mix: tuple[PositiveFloat, ...] = flag((), "the shares of the data sets in --datasource A,B; by size by default")
    player: str | None = flag(None, "learn only from the moves of the player of this name; | separates spellings")
    min_time: float | None = flag(None, MIN_TIME_HELP, ge=0)
    data_augmentation: bool = flag(False, "apply one of the game's symmetries to each training position")
    value_weight: float = flag(0.25, "the weight of the value's squared error in the loss", ge=0)


class GameRunOptions(Options):
    __slots__ = ()

    def portable(self) -> dict[str, Any]:
        values = super().portable()
        if teacher := view(self, TeacherOptions).teacher:
            values["teacher"] = absolute(teacher)
        return values


@dataclass
class LoadingOptions:
    """The checkpoint."""

    device: str = flag("auto", "auto, cpu, cuda, cuda:N or mps")
    model_name: str | None = flag(None, "module:function, for a checkpoint of your own network")
    encoder: str | None = flag(None, "module:function, for a checkpoint of a game with your own feature extractor")


@dataclass
class StyleOptions:
    """The style of play."""

    rank: str | None = flag(None, "the rank or rating to imitate, such as 3d or 1800, if trained with --userank")
    sample: bool = flag(False, "draw every move from the policy, as people vary theirs; no search by default")
    T: float | None = flag(
        None, "the temperature of --sample, 1 by default; without that, of an engine's first moves, 0.7", ge=0, le=100
    )
    seed: int | None = flag(None, "seeds the moves that are drawn; by default they differ with each start", ge=0)


@dataclass
class SearchOptions:
    """The search."""

    simulations: int | None = flag(None, "simulations of the search for each move, or 0 for none", **SIMULATIONS)
    seconds: float | None = flag(None, "the time limit for a move", gt=0)


@dataclass
class NamedGameOptions:
    """The game."""

    game: str | None = flag(None, f"{KNOWN}; the checkpoint's by default, but your own must be named again")
    env: str | None = flag(None, "the same as --game, for a checkpoint of an environment whose agents take turns")


def with_game_named(given: dict[str, Any]) -> dict[str, Any]:
    return given | {"game": given.get("game") or given["env"]} if given.get("env") else given


@dataclass
class MatchOptions:
    """The match."""

    opponent: str | None = flag(None, "the last player: a checkpoint, random, or the command of an engine in quotes")
    opponent_simulations: int | None = flag(None, "override --simulations for the last player", **SIMULATIONS)
    games: int = flag(10, "games for each pair of players; each opening is played from every seat", gt=0)
    opening_moves: int | None = flag(None, "the length of the random openings; usually 4 by default", ge=0, le=12)
    seed: int = flag(0, "seeds the openings, and the moves that are drawn", ge=0)
    out: str | None = flag(None, "the folder of a new or unfinished match; a new one under matches/ by default")
    nthread: int | None = flag(None, "games to play in parallel; by default one for each core, up to 8", gt=0, le=256)
    timeout: float = flag(300.0, "seconds to wait for an answer of an engine", gt=0, le=1e6)


@dataclass
class PersonOptions:
    """Your side."""

    second: bool = flag(False, "be the second player")
    seat: int = flag(1, "be this player, counting from 1", gt=0)

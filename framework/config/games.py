"""The flags of games and search, which several layers read."""

from dataclasses import dataclass, field
from typing import Any

from forward_models.games.names import KNOWN
from framework.config.defaults import Data
from framework.config.flags import Trait, flag

MAX_SIMULATIONS = 1_000_000


@dataclass
class GameOptions:
    """Games."""

    game: str | None = flag(None, f"{KNOWN}; it implies --optim alphazero, or ppo if it hides something", Trait.CODE)
    simulations: int = flag(
        16, "simulations of the search for each move", Trait.TUNING, ge=0, le=MAX_SIMULATIONS, only=Data.GAME
    )
    episodes: int = flag(100, "the number of games in an evaluation", Trait.TUNING, gt=0)


@dataclass
class TurnOptions:
    """An environment whose agents take turns."""

    env: str | None = flag(None, "module:factory, which returns one of PettingZoo's", Trait.CODE)
    env_kwargs: dict[str, Any] = field(default_factory=dict, metadata={"help": "keyword arguments for --env"})


@dataclass
class GameInputOptions:
    """What the network sees of a game."""

    userank: bool = flag(False, "show the players' ratings, in a game that has an input for them", Trait.NETWORK)
    flat_cells: bool = flag(False, "show OpenSpiel's gomoku as rows of cells, and not as a board", Trait.NETWORK)


@dataclass
class SearchedPlayOptions:
    """Self-play with search."""

    batchsize: int = flag(256, "positions in a gradient step", Trait.TUNING, gt=0)
    replay_capacity: int = flag(200_000, "recent positions that the replay buffer holds", gt=0)
    replay_ratio: float = flag(2.0, "how often each position is trained on, on average", Trait.TUNING, gt=0)
    opening_moves: int = flag(
        8, "a game of self-play starts after 0 to this many random moves", Trait.TUNING, ge=0, le=1000
    )
    td_lambda: float = flag(
        0.8, "lambda of the value target: 1 is the result, and 0 the search's value", Trait.TUNING, ge=0, le=1
    )
    q_scale: float = flag(0.5, "the weight of the search's Q values in the policy target", Trait.TUNING, gt=0)
    keep_games: float = flag(
        0.0, "write this share of the games into games.jsonl in the run folder", Trait.FREE, ge=0, le=1
    )


@dataclass
class TeacherOptions:
    """A network to learn from, besides the records."""

    teacher: str | None = flag(None, "a checkpoint of the same game, or a KataGo network", Trait.FREE | Trait.LOCAL)
    teacher_policy: float = flag(0.5, "the teacher's share in the target of the policy", ge=0, le=1)
    teacher_value: float = flag(1.0, "its share in the targets of value, score and ownership", ge=0, le=1)
    teacher_every: int = flag(1, "ask it about only one in this many samples", ge=1)
    teacher_outputs: str | None = flag(None, "a file that keeps its outputs for later runs", Trait.PER_COMMAND)
    teacher_code: tuple[str, ...] = flag(
        (), "each module:function of your own that the teacher needs and this run does not", Trait.PER_COMMAND
    )

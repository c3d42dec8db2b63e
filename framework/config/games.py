"""The flags of games and search, which several layers read."""

from dataclasses import dataclass

from framework.config.flags import Trait, flag

GAME_HELP = "connect_four, go, openspiel:NAME or module:Class"
MAX_SIMULATIONS = 1_000_000


@dataclass
class GameOptions:
    """Games."""

    game: str | None = flag(None, f"{GAME_HELP}; it implies --optim alphazero", Trait.CODE)
    simulations: int = flag(16, "simulations of the search for each move", ge=0, le=MAX_SIMULATIONS)
    episodes: int = flag(100, "the number of games in an evaluation", gt=0)
    flat_cells: bool = flag(False, "show OpenSpiel's gomoku as rows of cells, and not as a board", Trait.NETWORK)


@dataclass
class SearchedPlayOptions:
    """Self-play with search."""

    batchsize: int = flag(256, "positions in a gradient step", gt=0)
    replay_capacity: int = flag(200_000, "recent positions that the replay buffer holds", gt=0)
    replay_ratio: float = flag(2.0, "how often each position is trained on, on average", gt=0)
    opening_moves: int = flag(8, "a game of self-play starts after 0 to this many random moves", ge=0, le=1000)
    td_lambda: float = flag(0.8, "lambda of the value target: 1 is the result, and 0 the search's value", ge=0, le=1)
    q_scale: float = flag(0.5, "the weight of the search's Q values in the policy target", gt=0)

"""What the matches of all games share: the opponent's checkpoint, the folder, and the summary."""

import math
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from framework.errors import UsageError, writing
from framework.io import checkpoints
from framework.io.files import new_folders
from framework.tasks.play_options import MatchOptions

Z = 1.959964  # for 95%
RANDOM = "random"
OPENING_MOVES = 4


def wilson(rate: float, games: int) -> list[float]:
    """The score interval of Wilson (1927), which also holds near 0 and 1."""
    middle, reach = rate + Z**2 / (2 * games), Z * math.sqrt(rate * (1 - rate) / games + (Z / (2 * games)) ** 2)
    return [min(max((middle + side * reach) / (1 + Z**2 / games), 0.0), 1.0) for side in (-1, 1)]


def named_opponent(opt: MatchOptions) -> str:
    if not (opt.opponent and opt.opponent.strip()):
        raise UsageError('--opponent is required: a checkpoint, random, or for Go a command such as "gnugo --mode gtp"')
    if opt.opponent_simulations is not None and not is_checkpoint(opt.opponent):
        raise UsageError(f"--opponent_simulations is for a checkpoint, which {opt.opponent!r} is not")
    return opt.opponent


def is_checkpoint(name: str) -> bool:
    path = Path(name).expanduser()
    return name != RANDOM and (path.is_dir() or (path.suffix == ".safetensors" and (path.is_file() or " " not in name)))


def foreign_code(checkpoint: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """None for each flag that names code with which this checkpoint was not trained."""
    saved = checkpoints.load(checkpoint, "options")["options"]
    return {name: None for name in ("model_name", "feature_type", "encoder") if given[name] != saved.get(name)}


def claim_folder(out: str | None, first_file: str) -> Path:
    for folder in [Path(out).expanduser()] if out else new_folders(Path("matches")):
        with writing(folder, "no game was played"):
            folder.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                if not any(folder.glob("game-*.sgf")):
                    (folder / first_file).touch(exist_ok=False)
                    return folder
    raise UsageError(f"{out} holds the games of another match: give another --out")


def summarize(opponent: str, outcomes: Counter[float], endings: Counter[str], openings: int, folder: Path) -> dict:
    """Print how it went. `outcomes` counts our wins under 1, draws under 0 and losses under -1."""
    games, drawn = outcomes.total(), f" and drew {outcomes[0]}" if outcomes[0] else ""
    rate = (outcomes[1] + outcomes[0] / 2) / games
    low, high = interval = wilson(rate, games)
    print(f"Won {outcomes[1]}{drawn} of {games} against {opponent}: {rate:.1%} (95% interval {low:.1%} to {high:.1%}).")
    print(f"{', '.join(f'{count} {how}' for how, count in endings.items())}. The games are in {folder}.")
    if 2 * openings < games and opponent != RANDOM:
        print(f"Only {openings} openings differed, so the interval may be too narrow: raise --opening_moves.")
    counts = {"games": games, "openings": openings, "wins": outcomes[1], "losses": outcomes[-1], "draws": outcomes[0]}
    return {**counts, "win_rate": rate, "interval": interval, "endings": dict(endings), "out": str(folder)}

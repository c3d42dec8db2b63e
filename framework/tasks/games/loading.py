"""Opens a checkpoint as a player, and files as records."""

import pkgutil
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from framework.config.defaults import Values
from framework.config.flags import flags_of
from framework.errors import UsageError
from framework.tasks.games.kind import flags_of_kinds, kind_of
from framework.tasks.games.options import StyleOptions
from framework.tasks.task import task_of

if TYPE_CHECKING:
    from bundles import Bundle
    from forward_models import Record
    from framework.tasks.games.player import Player


def game_of_checkpoint(checkpoint: str | Path) -> str | None:
    from framework.io import checkpoints
    from framework.tasks.resolver import restore_options

    opt = restore_options(checkpoints.load(checkpoint, "options")["options"], {})
    return task_of(opt).game_name(opt)


def open_player(checkpoint: str | Path, given: Values, game: Any = None, bundle: "Bundle | None" = None) -> "Player":
    """Without a search. What `given` has besides a player's flags overrides the checkpoint's options."""
    from framework.tasks.loading import load_trusted

    flags = flags_of([StyleOptions]) | flags_of_kinds("player")
    given = {name: str(value) if name == "rank" and value is not None else value for name, value in given.items()}
    own = {name: flags[name].convert(value) for name, value in given.items() if name in flags and value is not None}
    changes = {name: value for name, value in given.items() if name not in flags}
    agent = load_trusted(checkpoint, changes, bundle, replaced=() if game is None else ("game", "env"))
    trained_on = task_of(agent.opt).game_name(agent.opt)
    if isinstance(game, str) and game == trained_on:
        game = None
    (kind := kind_of(trained_on if game is None else game)).refuse_others("player", own)
    return pkgutil.resolve_name(kind.player)(agent, str(checkpoint), game, own | changes)


def require_sample(given: Values) -> None:
    """Only an engine has a use for a temperature without it."""
    if given.get("T") is not None and not given.get("sample"):
        raise UsageError("--T is the temperature of --sample: give that too (sample=True in a script)")


def load_player(
    checkpoint: str | Path,
    simulations: int | None = 0,
    game: Any = None,
    *,
    bundle: "Bundle | None" = None,
    **options: Any,
) -> "Player":
    """Return a player of a game from `checkpoint`. A run folder stands for its best checkpoint.

    `simulations` is the size of the tree search for each move. With 0 the network plays without search, and None takes
    the number from training. `game` is the checkpoint's by default, but your own must be given again, as a `Game`, its
    class or a value of `--game`.

    `rank` is the rank or the rating to imitate. With `sample=True`, moves are drawn from the policy at the temperature
    `T`, from `seed`. Go also takes `komi`, `rules` and `rank_gap`. `bundle` and the other keywords are those of
    `load_agent`.

    The player has the methods `analyze` and `observe`, which take a list of moves or a `state`.
    """
    require_sample(options)
    player = open_player(checkpoint, options, game, bundle)
    player.limit(simulations)
    return player


def read_games(
    path: str | Path | Sequence[str | Path], game: Any = "go", *, encoding: str | None = None
) -> Iterator["Record"]:
    """Yield the games in a file, an archive or a folder, or in a list of those, as `moyo index` reads them.

    Each is a record with `moves`, `names`, `info` and `state(ply)`. `game` is a value of `--game`, a `Game` or its
    class. Duplicates are kept. Games that cannot be used are counted in a warning at the end, and if there is no other,
    that is an error.
    """
    from forward_models import Record
    from forward_models.records.index import Report
    from forward_models.records.reading import Reader, Skipped, check_encoding
    from forward_models.records.selection import Filters

    check_encoding(encoding)
    format, report = kind_of(game).record_format(game, {}), Report()
    reader = Reader(format, encoding, Filters(min_moves=0), keeps_tags=True)
    files = list(reader.files([path] if isinstance(path, str | Path) else path))

    def records() -> Iterator[Record]:
        for found in reader.games(entry for file in files for entry in reader.entries(*file)):
            if isinstance(found, Skipped):
                report.skip(found)
            else:
                report.added += 1
                yield Record(format, found.record)
        if not report.added:
            raise report.nothing_usable(format)
        if report.skipped:
            warnings.warn("; ".join(report.reasons()), stacklevel=2)

    return records()

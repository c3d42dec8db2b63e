"""The players of a match, as the command line names them."""

import os
import re
from typing import Any, NamedTuple

from framework.config.defaults import Values
from framework.errors import UsageError
from framework.io import checkpoints
from framework.io.run_folder import checkpoint_digest, named_path
from framework.tasks.games.kind import flags_of_kinds
from framework.tasks.games.options import MatchOptions

RANDOM = "random"
SUFFIXES = (".safetensors", ".gz")
CODE = ("model_name", "encoder", *flags_of_kinds("loading"))


class Entrant(NamedTuple):
    label: str  # differs from those of the others
    name: str  # a checkpoint, RANDOM, or a command
    is_checkpoint: bool
    simulations: int | None
    settings: Values  # for `open_player`

    def identity(self) -> dict[str, Any]:
        """What must stay the same for a match to go on."""
        if not self.is_checkpoint:
            return {}
        weights = checkpoint_digest(self.name)
        return {"weights": weights, "simulations": self.simulations, "rank": self.settings.get("rank")}


def _is_checkpoint(name: str) -> bool:
    path = named_path(name)
    if os.path.isfile(path):  # an engine's command may be a file too
        is_file = path.suffix in SUFFIXES or checkpoints.is_foreign(path)
    else:
        is_file = path.suffix in SUFFIXES and " " not in name
    return name != RANDOM and (is_file or os.path.isdir(path))  # Path.is_dir fails on a long command


def _own_settings(checkpoint: str, settings: Values) -> Values:
    """Without the flags that name code with which this checkpoint was not trained, and without the first one's rank."""
    saved = checkpoints.load(checkpoint, "options")["options"]
    foreign = [name for name, value in settings.items() if name in CODE and value != saved.get(name)]
    return {name: value for name, value in settings.items() if name not in ("rank", *foreign)}


def entrants(names: list[str], settings: Values, usual_simulations: int | None, opt: MatchOptions) -> list[Entrant]:
    names = [*names, *([] if opt.opponent is None else [opt.opponent])]
    if len(names) < 2 or not all(name.strip() for name in names):
        raise UsageError("--opponent is required: a checkpoint, random, or an engine's command in quotes")
    found: list[Entrant] = []
    for place, typed in enumerate(names):
        name, simulations = typed, usual_simulations
        if place == len(names) - 1 and opt.opponent_simulations is not None:
            if not _is_checkpoint(name):
                raise UsageError(f"--opponent_simulations is for a checkpoint, which {name!r} is not")
            simulations = opt.opponent_simulations
        if (
            (sized := re.fullmatch(r"(.+)@([0-9]{1,9})", typed))
            and not _is_checkpoint(typed)
            and _is_checkpoint(sized[1])
        ):
            name, simulations = sized[1], int(sized[2])
        # The first has always been a checkpoint, so a slip in its name must not be run as a command.
        is_checkpoint = _is_checkpoint(name) or not place
        own = _own_settings(name, settings) if is_checkpoint and place else settings
        copies = names[:place].count(typed)
        found.append(Entrant(f"{typed} #{copies + 1}" if copies else typed, name, is_checkpoint, simulations, own))
    return found

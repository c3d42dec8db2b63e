"""What a game may add to the parts that all games share. A built-in game's is `KIND` in tasks/NAME/kind.py."""

import importlib
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from forward_models.games.names import BUILT_IN
from framework.config.defaults import Values
from framework.config.flags import Flag, flags_of
from framework.errors import UsageError

if TYPE_CHECKING:
    from forward_models import IndexedDataset
    from forward_models.records.format import RecordFormat


class Kind:
    """Its module imports torch and numba within methods only, so that `--help` is quick."""

    title = ""  # for messages
    flag_groups: dict[str, tuple[type, ...]] = {}  # by command
    record_defaults: Values = {}
    self_play_defaults: Values = {}
    # As module:Class, since they bring in torch.
    player = "framework.tasks.games.player:Player"
    contest = "framework.tasks.games.matches.contest:Contest"

    def record_format(self, game: Any, given: Values) -> "RecordFormat":
        """For reading files. `given` has the flags of `moyo index`."""
        from forward_models.games.make import as_game
        from forward_models.records.move_lists import MoveLists

        if isinstance(game, str):
            return MoveLists(game)
        made = as_game(game)
        return MoveLists(made.name, made)

    def format_of(self, dataset: "IndexedDataset") -> "RecordFormat":
        from forward_models.records.move_lists import MoveLists

        return MoveLists.of(dataset)

    def flags(self, command: str) -> dict[str, Flag]:
        return flags_of(self.flag_groups.get(command, ()))

    def refuse_others(self, command: str, given: Iterable[str]) -> None:
        """The flags that only other games have."""
        for name in set(given) & flags_of_kinds(command).keys() - self.flags(command).keys():
            owners = [kind.title for kind in _kinds().values() if name in kind.flags(command)]
            raise UsageError(f"--{name} is only for {' and '.join(owners)}")


@cache
def _kinds() -> dict[str, Kind]:
    names = [name for name in BUILT_IN if find_spec(f"framework.tasks.{name}")]
    return {name: importlib.import_module(f"framework.tasks.{name}.kind").KIND for name in names}


def kind_of(game: object) -> Kind:
    """Of a value of --game, or of a game itself."""
    name = game if isinstance(game, str) else getattr(game, "name", None)
    is_ours = isinstance(game, str) or type(game).__module__.startswith("forward_models.")
    is_wrapped = hasattr(game, "game")  # a user's own, whatever its name
    return _kinds().get(str(name), Kind()) if is_ours and not is_wrapped else Kind()


def flags_of_kinds(command: str) -> dict[str, Flag]:
    return {name: spec for kind in _kinds().values() for name, spec in kind.flags(command).items()}

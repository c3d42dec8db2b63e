"""`moyo match`."""

from typing import Any

from framework.config.flags import Parser, flags_of, settings_of
from framework.errors import UsageError
from framework.tasks.play_options import GoMatchOptions, MatchOptions, PlayerOptions, SearchOptions


def run(argv: list[str]) -> dict[str, Any]:
    flags = flags_of([GoMatchOptions, SearchOptions, PlayerOptions])
    parser = Parser(flags, prog="moyo match", description="Play games against an opponent.")
    parser.add_checkpoint()
    parser.add_json()
    given = parser.parse(argv)
    from framework.io import checkpoints  # these bring in torch, which --help must not wait for
    from framework.tasks import game_match
    from framework.tasks.go import match as go_match
    from framework.tasks.go.task import GoTask
    from framework.tasks.registry import task_for

    search = settings_of(SearchOptions, given)
    sides = given["checkpoint"], settings_of(PlayerOptions, given), search
    task = task_for(checkpoints.load(given["checkpoint"], "options")["options"])
    if search.game == "go" or (search.game is None and isinstance(task, GoTask)):
        return go_match.play_match(*sides, settings_of(GoMatchOptions, given))
    for name in given.keys() & {"rank", *flags_of([GoMatchOptions])} - flags_of([MatchOptions]).keys():
        raise UsageError(f"--{name} is only for Go")
    return game_match.play_match(*sides, settings_of(MatchOptions, given))

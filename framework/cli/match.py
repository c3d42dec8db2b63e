"""`moyo match`."""

from typing import Any

from framework.config.flags import Parser, flags_of, settings_of, unknown_argument
from framework.errors import UsageError
from framework.tasks.play_options import GoMatchOptions, MatchOptions, PlayerOptions, SearchOptions, ThinkingOptions

PLAYERS = (
    "the first is a checkpoint or run folder; each other one is that too, or `random`, or a GTP command in quotes. "
    "NAME@N searches with N simulations for each move"
)


def run(argv: list[str]) -> dict[str, Any]:
    flags = flags_of([GoMatchOptions, SearchOptions, ThinkingOptions, PlayerOptions])
    parser = Parser(flags, prog="moyo match", description="Play games between all pairs of players, and rate them.")
    parser.add_argument("players", nargs="+", metavar="PLAYER", help=PLAYERS)
    parser.add_json()
    given, rest = parser.split(argv)  # the rest are the players that follow a flag
    for word in [word for word in rest if word.startswith("-")]:
        raise unknown_argument(word, flags)
    names = [*given.pop("players"), *rest]
    given = {name: flags[name].convert(value) for name, value in given.items()}
    from framework.io import checkpoints  # these bring in torch, which --help must not wait for
    from framework.tasks.go.match import GoContest
    from framework.tasks.go.task import GoTask
    from framework.tasks.matches.entrants import entrants
    from framework.tasks.matches.games import GameContest
    from framework.tasks.matches.tournament import play_match
    from framework.tasks.registry import stored_task

    search, opt = settings_of(SearchOptions, given), settings_of(GoMatchOptions, given)
    players = entrants(names, settings_of(PlayerOptions, given), search, opt)
    task = stored_task(checkpoints.load(players[0].name, "options")["options"])
    if search.game == "go" or (search.game is None and isinstance(task, GoTask)):
        return play_match(GoContest(players, opt, given.get("seconds")), players, opt)
    for name in given.keys() & {"rank", "seconds", *flags_of([GoMatchOptions])} - flags_of([MatchOptions]).keys():
        raise UsageError(f"--{name} is only for Go")
    return play_match(GameContest(players[0], search, opt), players, opt)

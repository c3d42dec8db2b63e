"""Reviews a player's games in a folder. Each gets a page, which a later command takes up instead of searching again."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from tqdm import tqdm

from forward_models.data.sources import list_files, read_file
from forward_models.go import notation
from forward_models.go.games import fingerprint, read_commented_games
from forward_models.protocol import Unusable
from forward_models.records.details import plain_name, spellings
from forward_models.records.index import Report
from forward_models.records.reading import Skipped, check_encoding
from framework.errors import UsageError
from framework.io.outputs import replacing
from framework.io.run_folder import checkpoint_digest
from framework.io.terminal import printable, shows_progress
from framework.tasks.go.play_options import ReviewOptions
from framework.tasks.go.player import GoPlayer
from framework.tasks.go.review.lessons import SIDES
from framework.tasks.go.review.opinions import measure, opinions_of
from framework.tasks.go.review.page import opinions_in, review_as_page
from framework.tasks.go.review.review import Review, judge_of, set_terms
from framework.tasks.go.review.summary import Reviewed, summary_as_page, summary_of

PAGES = (".html", ".htm")
MOST_PLAYERS = 2  # that are summed up unasked, as when the games are a match


class _Found(NamedTuple):
    file: str
    record: dict[str, Any]


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def _records(folder: str, encoding: str | None, report: Report) -> Iterator[_Found]:
    paths = [path for path in list_files([folder]) if path.suffix.lower() not in PAGES]
    for entry in (entry for path in paths for entry in read_file(path)):
        if entry.problem:
            report.skip(Skipped(entry.name, None, entry.problem, entry.detail))
            continue
        for record in read_commented_games(entry.name, entry.data, encoding):
            if isinstance(record, Unusable):
                report.skip(Skipped(entry.name, None, *record.args))
            else:
                yield _Found(entry.name, record)


def _usable_games(player: GoPlayer, folder: str, encoding: str | None, report: Report) -> dict[str, _Found]:
    """By the name of their page, which depends on neither the file's name nor the other games."""
    games: dict[str, _Found] = {}
    for file, record in _records(folder, encoding, report):
        name = _digest(fingerprint(record, record["size"]).hex(), record["black"], record["white"], record["date"])
        try:
            if not len(notation.board_of(record).moves):
                raise Unusable("no moves")
            if record["size"] not in player.sizes:
                raise Unusable("a board that the network does not play on", str(record["size"]))
            if name in games:
                raise Unusable("the same game again")
        except Unusable as reason:
            report.skip(Skipped(file, None, *reason.args))
        else:
            games[name] = _Found(file, record)
    return games


def _name_of(record: dict[str, Any], side: str) -> str:
    return record[side] or side.title()


def _players(games: dict[str, _Found], asked: str | None) -> dict[str, frozenset[str]]:
    """The names to sum up, each with its spellings. Unasked, they are those with the most games."""
    names = [{plain_name(name := _name_of(game.record, side)): name for side in SIDES} for game in games.values()]
    shown = {plain: name for pair in names for plain, name in pair.items()}
    counts = Counter(plain for pair in names for plain in pair)
    usual = ", ".join(repr(shown[plain]) for plain, _ in counts.most_common(3))
    if asked is not None:
        if not spellings(asked) & counts.keys():
            raise UsageError(f"no game is of --player {asked!r}; some are of {usual}")
        return {asked: spellings(asked)}
    most = max(counts.values())
    leaders = [plain for plain, count in counts.items() if count == most]
    if len(leaders) > MOST_PLAYERS:
        raise UsageError(f"{len(leaders)} players have equally many games: give --player, such as one of {usual}")
    return {shown[plain]: frozenset([plain]) for plain in leaders}


def _sides(record: dict[str, Any], names: frozenset[str]) -> list[str]:
    return [side for side in SIDES if plain_name(_name_of(record, side)) in names]


def _review(player: GoPlayer, record: dict[str, Any], page: Path, judge: str, opt: ReviewOptions, bar: tqdm) -> Review:
    """`judge` stands for all about the player that its opinions depend on."""
    set_terms(player, game := notation.board_of(record), record)
    made_from = _digest(judge, game.size, game.stones.tolist(), game.setup, game.first, game.komi, game.scoring)
    with replacing(str(page), "--out", opt.replace) as path:
        if opinions := opinions_in(page, made_from):
            bar.update(len(opinions))
        else:
            opinions = []
            for opinion in opinions_of(player, game):
                opinions.append(opinion)
                bar.update()
        review = Review(game, record, opinions, measure(player), judge_of(player))
        text = review_as_page(review, made_from=made_from, summary=f"../{quote(os.fsencode(Path(opt.out).name))}")
        path.write_text(text, encoding="utf-8", errors="replace")
    return review


def review_folder(player: GoPlayer, folder: str, opt: ReviewOptions, given: dict[str, Any]) -> dict[str, Any]:
    """`given` has the flags with which the player was opened."""
    if not opt.out.lower().endswith(PAGES):
        raise UsageError(f"--out {opt.out}: for several games, the name must end in .html")
    player.require_search()
    check_encoding(opt.encoding)
    games = _usable_games(player, folder, opt.encoding, report := Report())
    if not games:
        raise UsageError(f"{folder} has no usable game of Go: {'; '.join(report.reasons()) or 'no files found'}")
    for line in report.reasons():
        print(printable(line))
    players = _players(games, opt.player)
    everyone = frozenset().union(*players.values())
    games = {name: game for name, game in games.items() if _sides(game.record, everyone)}
    count = "1 game" if len(games) == 1 else f"{len(games):,} games"
    print(f"Reviewing {count} of {' and '.join(map(repr, players))}.")
    out = Path(opt.out).expanduser()
    pages = out.with_name(f"{out.stem}_games")
    judge = _digest(version("moyo-rl"), checkpoint_digest(player.name), player.budget, sorted(given.items()))
    positions = sum(len(game.record["stones"]) - int(game.record["setup"]) + 1 for game in games.values())
    hidden = not shows_progress(opt.progress)
    with replacing(opt.out, "--out", opt.replace) as path:
        reviewed = []
        with tqdm(desc="reviewing", total=positions, unit="move", disable=hidden) as bar:
            for name, (file, record) in games.items():
                page = pages / f"{name}.html"
                reviewed.append(Reviewed(file, page, _review(player, record, page, judge, opt, bar)))
        summaries = [
            summary_of(name, [(each, side) for each in reviewed for side in _sides(each.review.record, names)])
            for name, names in players.items()
        ]
        text = summary_as_page(summaries, measure(player), judge_of(player), report.reasons())
        path.write_text(text, encoding="utf-8", errors="replace")
    print(judge_of(player))
    print(f"Wrote {opt.out}, and a page for each game in {pages}.")
    figures = [{"file": each.file, "out": str(each.page), **each.review.figures()} for each in reviewed]
    found = {"out": opt.out, "network": player.name, "players": summaries, "games": figures}
    return found | {"skipped": dict(report.skipped)}

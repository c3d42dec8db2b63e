"""Sums up a player's reviewed games, as figures and as a page."""

import html
import os
import statistics
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from framework.tasks.go.review.lessons import SIDES
from framework.tasks.go.review.review import Review

PHASES = {"opening": 50, "middle game": 150, "endgame": float("inf")}  # their last moves on 19 lines
USUAL_POINTS = 19**2
WORST = 10  # lessons of all games
Figures = dict[str, Any]


class Reviewed(NamedTuple):
    file: str
    page: Path
    review: Review


def _losses(review: Review, side: str) -> Iterator[tuple[str, float]]:
    """The phase and the loss of each of the side's moves, other than passes."""
    for number, opinion in enumerate(review.opinions, 1):
        if opinion["mover"] == SIDES[side] and review.by in opinion:
            phase = next(name for name, last in PHASES.items() if number * USUAL_POINTS <= last * review.game.size**2)
            yield phase, opinion[review.by]


def _mean(losses: Sequence[float], by: str) -> Figures:
    return {"moves": len(losses), f"{by}_a_move": round(statistics.fmean(losses), 4) if losses else None}


def _of_game(game: Reviewed, side: str) -> Figures:
    review, other = game.review, "white" if side == "black" else "black"
    about = {"file": game.file, "out": str(game.page), "date": review.record["date"], "side": side}
    about |= {"opponent": review.record[other], "result": review.record["result"], "lessons": len(review.lessons(side))}
    return about | _mean([loss for _, loss in _losses(review, side)], review.by)


def summary_of(name: str, games: Sequence[tuple[Reviewed, str]]) -> Figures:
    """Each of the `games` comes with the player's side."""
    by = games[0][0].review.by
    losses = [each for game, side in games for each in _losses(game.review, side)]
    by_game = [_of_game(game, side) for game, side in games]
    lessons = [
        {key: about[key] for key in ("file", "out", "date", "opponent")} | game.review.lesson_figures(lesson)
        for (game, side), about in zip(games, by_game, strict=True)
        for lesson in game.review.lessons(side)
    ]
    return {
        "name": name,
        **_mean([loss for _, loss in losses], by),
        "by_phase": {phase: _mean([loss for its, loss in losses if its == phase], by) for phase in PHASES},
        "by_game": sorted(by_game, key=lambda about: about["date"]),
        "worst": sorted(lessons, key=lambda lesson: -lesson[by])[:WORST],
    }


class _Link(NamedTuple):
    text: str
    page: str
    ply: int = 0


def _cell(content: object) -> str:
    if not isinstance(content, _Link):
        return html.escape(str(content))
    address = quote(os.fsencode("/".join(Path(content.page).parts[-2:])))
    return f'<a href="{address}#{content.ply}">{html.escape(content.text)}</a>'


def _table(title: str, heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    body = "".join(f"<tr>{''.join(f'<td>{_cell(cell)}</td>' for cell in row)}</tr>\n" for row in rows)
    if not body:
        return f"<h2>{title}</h2>\n<p>None stand out.</p>\n"
    return f"<h2>{title}</h2>\n<table>\n<tr>{''.join(f'<th>{head}</th>' for head in heads)}</tr>\n{body}</table>\n"


def _game_name(about: Figures) -> str:
    against = f"against {about['opponent']}" if about["opponent"] else Path(about["file"]).name
    return f"{about['date']} {against}".strip()


def _section(summary: Figures, by: str) -> str:
    unit = "Points lost" if by == "points_lost" else "Chance lost"

    def number(loss: float | None, digits: int = 2) -> str:
        if loss is None:
            return "–"
        return f"{loss:.{digits}f}" if by == "points_lost" else f"{loss:.{digits - 1}%}"

    def mean(figures: Figures) -> str:
        return number(figures[f"{by}_a_move"])

    phases = [
        (name, f"{each['moves']:,}", mean(each)) for name, each in {**summary["by_phase"], "all": summary}.items()
    ]
    worst = [
        (
            _Link(f"{each['move']}. {each['played']}", each["out"], each["move"] - 1),
            _game_name(each),
            each["better"] + (f", {len(each['also_at']) + 1} times" if each["also_at"] else ""),
            number(each[by], 1),
        )
        for each in summary["worst"]
    ]
    games = [
        (_Link(_game_name(each), each["out"]), each["side"].title(), each["result"], each["lessons"], mean(each))
        for each in summary["by_game"]
    ]
    return (
        f"<h1>The games of {html.escape(summary['name'])}</h1>\n"
        + _table("By phase", ("Phase", "Moves", f"{unit} a move"), phases)
        + _table("Worst moves", ("Move", "Game", "Better", unit), worst)
        + _table("By game", ("Game", "Side", "Result", "Lessons", f"{unit} a move"), games)
    )


def summary_as_page(summaries: Sequence[Figures], by: str, judge: str, skipped: Sequence[str]) -> str:
    notes = "".join(f'<p class="quiet">{html.escape(line)}</p>\n' for line in (judge, *skipped))
    body = notes + "".join(_section(summary, by) for summary in summaries)
    return files(__package__).joinpath("summary.html").read_text("utf-8").replace("{{body}}", body)

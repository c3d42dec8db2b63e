"""The arguments and output of `lz-analyze`, `kata-analyze` and their kin, as KataGo's GTP_Extensions.md has them."""

import math
import re
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from forward_models.go import notation, referee
from forward_models.go.board import Board
from forward_models.go.rules import BLACK, WHITE
from framework.acting.search.anytime import AnytimeSearch
from framework.tasks.games.thinking import Budget
from framework.tasks.go.player import GoPlayer

COLOURS = {"b": BLACK, "black": BLACK, "w": WHITE, "white": WHITE}
SHORTEST_INTERVAL = 0.01  # seconds
SWITCHES = ("ownership", "rootinfo")
# GUIs ask for these whatever the engine, and manage without them.
UNANSWERED = ("ownershipstdev", "movesownership", "movesownershipstdev", "pvvisits", "pvedgevisits", "minmoves")


def colour_of(text: str) -> int:
    if text.lower() not in COLOURS:
        raise ValueError("invalid color")
    return COLOURS[text.lower()]


def count_of(text: str) -> int:
    if not re.fullmatch("[0-9]{1,10}", text):
        raise ValueError("syntax error")
    return int(text)


@dataclass
class Request:
    colour: int
    allowed: np.ndarray
    kata: bool
    interval: float = 1.0  # seconds
    most_moves: int = 50
    switches: set[str] = field(default_factory=set)


def parse(words: tuple[str, ...], board: Board, kata: bool) -> Request:
    rest = [word.lower() for word in words]
    colour = COLOURS[rest.pop(0)] if rest and rest[0] in COLOURS else board.mover
    request = Request(colour, np.ones(board.pass_move + 1, bool), kata)
    rest = ["interval", *rest] if rest and rest[0].isdecimal() else rest
    while rest:
        width = 4 if rest[0] in ("allow", "avoid") else 2
        if len(rest) < width:
            raise ValueError("syntax error")
        (key, value, *more), rest = rest[:width], rest[width:]
        if key == "interval":
            request.interval = max(count_of(value) / 100, SHORTEST_INTERVAL)
        elif key == "maxmoves":
            request.most_moves = max(count_of(value), 1)
        elif more:  # it holds for the first move alone
            points = [notation.point_of(each, board.size) for each in more[0].split(",") if each not in ("", "resign")]
            if colour_of(value) == colour and count_of(more[1]):
                request.allowed &= np.isin(np.arange(len(request.allowed)), points) == (key == "allow")
        elif key in SWITCHES and value in ("true", "false"):
            request.switches |= {key} if value == "true" else set()
        elif key not in UNANSWERED:
            raise ValueError("syntax error")
    return request


def _scores(estimates: dict[str, float]) -> str:
    return "".join(f" {name} {estimates['score']:.2f}" for name in ("scoreMean", "scoreLead") if "score" in estimates)


def report(search: AnytimeSearch, request: Request, size: int) -> str:
    """One line. Every number is from the side of the player to move."""
    parts, lines = [], search.lines()
    for order, line in enumerate(lines[: request.most_moves]):
        winrate = min(max((1 + line.estimates["value"]) / 2, 0), 1)
        lowest = max(winrate - math.sqrt(winrate * (1 - winrate) / line.visits), 0)  # by one standard error
        if request.kata:
            numbers = f"utility {line.q:.4f} winrate {winrate:.4f}{_scores(line.estimates)}"
            numbers += f" prior {line.prior:.6f} lcb {lowest:.4f}"
        else:
            numbers = f"winrate {winrate * 1e4:.0f} prior {line.prior * 1e4:.0f} lcb {lowest * 1e4:.0f}"
        moves = [notation.vertex(move, size) for move in line.moves]
        parts.append(f"info move {moves[0]} visits {line.visits} {numbers} order {order} pv {' '.join(moves)}")
    if request.kata and "rootinfo" in request.switches:
        means = {name: float(search.mean(name)) for name in lines[0].estimates}
        parts.append(f"rootInfo visits {search.visits} winrate {(1 + means['value']) / 2:.4f}{_scores(means)}")
    if request.kata and "ownership" in request.switches and "score" in lines[0].estimates:
        parts.append(f"ownership {' '.join(f'{owner:.3f}' for owner in search.mean('ownership'))}")
    return " ".join(parts)


def until_interrupted(
    player: GoPlayer, board: Board, request: Request, is_interrupted: Callable[[float], bool]
) -> Iterator[str]:
    legal = request.allowed & (board.verdicts(request.colour) > referee.OWN_EYE)
    sensible = legal & ~player.futile(board, request.colour)
    root = player.root(board, request.colour, sensible if sensible[:-1].any() else legal)  # it may be asked for
    thinker = player.thinker(root.game)
    due, reported = time.monotonic() + request.interval, False
    with closing(thinker.think(root, Budget())) as batches:
        for _ in batches:
            if is_interrupted(0):
                break
            if time.monotonic() >= due:
                yield report(thinker.search, request, board.size)
                due, reported = time.monotonic() + request.interval, True
    while not (reported and is_interrupted(request.interval)):  # the search may have reached its end
        yield report(thinker.search, request, board.size)
        reported = True


def result_of(steps: Generator[None, None, str]) -> str:
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value


def while_moving(player: GoPlayer, board: Board, request: Request, steps: Generator[None, None, str]) -> Iterator[str]:
    search, due, searched = player.thinker(player.game_on(board)).search, time.monotonic() + request.interval, False
    while True:
        try:
            next(steps)
        except StopIteration as end:
            yield from [report(search, request, board.size)] if searched else []
            yield f"play {end.value}"
            return
        searched = True
        if time.monotonic() >= due:
            yield report(search, request, board.size)
            due = time.monotonic() + request.interval

"""`moyo evaluate --by`: the metrics of each group of recorded positions."""

from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import closing
from typing import Any, cast

import numpy as np
import torch

from framework.agent import Agent
from framework.callbacks.state import State
from framework.errors import UsageError
from framework.io.terminal import printable
from framework.learning.metrics import Meter, Metrics, finite
from framework.tasks.games.kind import kind_of
from framework.tasks.games.records import Records
from framework.tasks.task import task_of
from framework.updates.algorithms.supervised import Supervised

PLIES = 10  # in a group
GATHERED = 4096  # positions, before they are split: a call for each group of each batch would be slow
SHOWN = 30  # players
Group = tuple[float, str]  # its place in the order, and its name
Grouping = Callable[[int, int, int, float], Group]  # from a position's record, ply, mover and rank


def _grouping(agent: Agent, by: str) -> Grouping:
    from forward_models.records.details import by_side, plain_name

    if not isinstance(task := task_of(agent.opt), Records):
        raise UsageError("--by is for recorded games: name them with --datasource")
    with closing(task.games(agent.opt, "test")) as dataset:
        format = kind_of(agent.opt.game).format_of(dataset)
        if by == "player":
            names = by_side(dataset, format, "", str, object)
            spelled = {plain_name(name): name or "unknown" for name in names.ravel()}  # as --player takes them
            return lambda record, ply, mover, rank: (0, spelled[plain_name(names[record, mover])])
        if by == "handicap":
            if (stones := format.handicaps(dataset)) is None:
                raise UsageError(f"{agent.opt.game} has no handicaps: use --by ply, rank or player")
            return lambda record, ply, mover, rank: (stones[record], str(stones[record]))
    if by == "rank":
        return lambda record, ply, mover, rank: (
            (np.inf, "unknown") if np.isnan(rank) else (rank, format.rank_group(int(rank)))
        )
    return lambda record, ply, mover, rank: (ply, f"{ply - ply % PLIES}-{ply - ply % PLIES + PLIES - 1}")


class Groups:
    """A callback table."""

    def __init__(self, agent: Agent, by: str) -> None:
        self._agent, self._by, self._group_of = agent, by, _grouping(agent, by)
        self._meters: dict[str, Meter] = defaultdict(Meter)
        self._counts, self._places = Counter[str](), dict[str, float]()
        self._gathered: list[tuple[dict[str, torch.Tensor], dict[str, torch.Tensor]]] = []
        self._outputs: dict[str, torch.Tensor] = {}
        agent.bundle.register_forward_hook(lambda bundle, inputs, outputs: self._outputs.update(outputs))

    def onForward(self, state: State) -> None:
        self._gathered.append((dict(self._outputs), {key: part for key, part in state.sample.items() if key != "s"}))
        if sum(len(sample["ply"]) for _, sample in self._gathered) >= GATHERED:
            self._measure()

    @torch.no_grad()
    def _measure(self) -> None:
        if not self._gathered:
            return
        outputs, sample = (
            {key: torch.cat([part[key] for part in parts]) for key in parts[0]}
            for parts in zip(*self._gathered, strict=True)
        )
        self._gathered.clear()
        members: dict[str, list[int]] = defaultdict(list)
        columns = (sample[key].tolist() for key in ("record", "ply", "mover", "rank"))
        for row, (place, name) in enumerate(map(self._group_of, *columns)):
            members[name].append(row)
            self._places.setdefault(name, place)
        for name, rows in members.items():
            chosen = ({key: part[rows] for key, part in whole.items()} for whole in (outputs, sample))
            losses, scores = cast(Supervised, self._agent.rule).measure(*chosen)
            self._meters[name].add(Metrics.of(losses | scores), len(rows))
            self._counts[name] += len(rows)

    def report(self) -> dict[str, dict[str, Any]]:
        """Print a table, and return all its rows."""
        self._measure()
        names = sorted(self._counts, key=lambda name: (self._places[name], -self._counts[name], name))
        rows = {name: {"positions": self._counts[name], **finite(self._meters[name].read())} for name in names}
        shown = names[:SHOWN] if self._by == "player" else names
        table = [
            [self._by, *rows[names[0]]],
            *([_text(each) for each in (name, *rows[name].values())] for name in shown),
        ]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for first, *others in table:
            print(first.ljust(widths[0]), *map(str.rjust, others, widths[1:]), sep="  ")
        if len(shown) < len(names):
            print(f"--json has {len(names) - len(shown):,} more.")
        return rows


def _text(value: str | float | None) -> str:
    if isinstance(value, str):
        return printable(value)
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.4g}"

"""`moyo plot`."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from framework.config.flags import REPLACE_HELP, Parser, flag, flags_of
from framework.errors import UsageError, require_extra, suggestion
from framework.io.outputs import replacing
from framework.io.run_folder import METRICS, read_metrics
from framework.io.run_groups import groups_of, runs_in

COLUMNS = 3
Lines = list[dict[str, Any]]  # of one run's metrics.jsonl


@dataclass
class PlotOptions:
    """The picture."""

    out: str = flag("curves.png", "the file to write: .png, .svg or .pdf")
    replace: bool = flag(False, REPLACE_HELP)
    metrics: tuple[str, ...] = flag((), "the metrics to draw, each in a panel; all evaluation metrics by default")
    x: Literal["samples", "seconds", "step", "epoch"] = flag("samples", "the horizontal axis")


def run(argv: list[str]) -> dict[str, Any]:
    parser = Parser(flags_of([PlotOptions]), prog="moyo plot", description="Draw the curves of runs side by side.")
    parser.add_argument("runs", nargs="+", metavar="RUN", help="run folders, or folders with runs at any depth")
    parser.add_json()
    given = parser.parse(argv)
    folders = {str(run): run for run in runs_in(given.pop("runs"))}
    runs, opt = {name: _read(folder) for name, folder in folders.items()}, PlotOptions(**given)
    groups = {label: list(map(str, members)) for label, members in groups_of(list(folders.values())).items()}
    lines = [line for run in runs.values() for line in run]
    tested, trained = ([name for line in lines for name in line[part]] for part in ("test", "train"))
    metrics = list(dict.fromkeys(opt.metrics or tested or trained))
    for name in metrics:
        if name not in (*tested, *trained):
            raise UsageError(f"no run has the metric {name!r}{suggestion(name, tested + trained)}")
    if not metrics:
        raise UsageError("these runs have no metrics yet")
    _draw({label: [runs[name] for name in names] for label, names in groups.items()}, metrics, opt)
    print(f"Wrote {opt.out}")
    return {"out": opt.out, "runs": list(runs), "groups": groups, "metrics": metrics}


def _read(folder: Path) -> Lines:
    try:
        lines = [found for _, found in read_metrics(folder)]
    except OSError as error:
        raise UsageError(f"{folder} is not a run folder with a finished epoch: {error}") from error
    if None in lines:
        print(
            f"{folder / METRICS} is damaged at line {lines.index(None) + 1}; such lines are left out.", file=sys.stderr
        )
    return [line for line in lines if line]


def _curves(runs: list[Lines], x: str, part: str, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Places, and [run, place] values between the runs' own points. A run that has ended keeps its last value."""
    points = [[(line[x], line[part][name]) for line in lines if line[part].get(name) is not None] for lines in runs]
    curves = [np.array(each).T for each in points if each]
    if not curves:
        return np.empty(0), np.empty((1, 0))
    places = np.unique(np.concatenate([xs for xs, _ in curves]))
    places = places[places >= max(xs[0] for xs, _ in curves)]
    return places, np.array([np.interp(places, *curve) for curve in curves])


def _draw(groups: dict[str, list[Lines]], metrics: list[str], opt: PlotOptions) -> None:
    require_extra("plot", "moyo plot", "matplotlib")
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    rows, columns = -(-len(metrics) // COLUMNS), min(len(metrics), COLUMNS)
    styles: dict[str, dict[str, Any]] = {"test": {"marker": "."}, "train": {"linestyle": ":"}}
    with rc_context({"text.parse_math": False}):  # a `$` in a name is text
        figure = Figure(figsize=(5 * columns, 1), layout="constrained")
        for panel, name in enumerate(metrics, 1):
            axes = figure.add_subplot(rows, columns, panel, title=name, xlabel=opt.x)
            axes.grid(alpha=0.3)
            for number, runs in enumerate(groups.values()):
                for part, style in styles.items():
                    places, values = _curves(runs, opt.x, part, name)
                    axes.plot(places, values.mean(0), f"C{number}", markevery=1 + len(places) // 20, **style)
                    if len(values) > 1 and (part == "test" or not len(_curves(runs, opt.x, "test", name)[0])):
                        axes.fill_between(places, values.min(0), values.max(0), color=f"C{number}", alpha=0.18, lw=0)
        keys: list[Any] = [Line2D([], [], color=f"C{number}") for number in range(len(groups))]
        keys += [Line2D([], [], color="grey", **style) for style in styles.values()]
        labels = [f"{label} ({len(runs)} seeds)" if runs[1:] else label for label, runs in groups.items()] + [*styles]
        if any(runs[1:] for runs in groups.values()):
            keys, labels = [*keys, Patch(color="grey", alpha=0.3, lw=0)], [*labels, "range of the seeds"]
        across = max(columns * 56 // (max(map(len, labels)) + 8), 1)  # what fits, by the letters of a panel's width
        figure.set_figheight(3.6 * rows + 0.25 * -(-len(labels) // across))
        figure.legend(keys, labels, loc="outside lower center", ncols=across, frameon=False)
        try:
            with replacing(opt.out, "--out", opt.replace) as path:
                figure.savefig(path, dpi=120, format=path.suffix[1:] if Path(opt.out).suffix else "png")
        except ValueError as error:
            raise UsageError(str(error) if isinstance(error, UsageError) else f"--out {opt.out}: {error}") from error

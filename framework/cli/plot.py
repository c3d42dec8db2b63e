"""`moyo plot`."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from framework.config.flags import Parser, flag, flags_of
from framework.errors import UsageError, require_extra, suggestion
from framework.io.files import replacing
from framework.io.run_folder import METRICS, read_metrics

COLUMNS = 3


@dataclass
class PlotOptions:
    """The picture."""

    out: str = flag("curves.png", "the file to write: .png, .svg or .pdf")
    metrics: tuple[str, ...] = flag((), "the metrics to draw, a panel each; all of the test pass's by default")
    x: Literal["samples", "seconds", "step", "epoch"] = flag("samples", "the horizontal axis")


def run(argv: list[str]) -> dict[str, Any]:
    parser = Parser(flags_of([PlotOptions]), prog="moyo plot", description="Draw the curves of runs side by side.")
    parser.add_argument("runs", nargs="+", metavar="RUN", help="run folders")
    parser.add_json()
    given = parser.parse(argv)
    runs, opt = {name: _read(Path(name)) for name in given.pop("runs")}, PlotOptions(**given)
    lines = [line for run in runs.values() for line in run]
    tested, trained = ([name for line in lines for name in line[part]] for part in ("test", "train"))
    metrics = list(dict.fromkeys(opt.metrics or tested or trained))
    for name in metrics:
        if name not in (*tested, *trained):
            raise UsageError(f"no run has the metric {name!r}{suggestion(name, tested + trained)}")
    if not metrics:
        raise UsageError("these runs have no metrics yet")
    _draw(runs, metrics, opt)
    print(f"Wrote {opt.out}")
    return {"out": opt.out, "runs": list(runs), "metrics": metrics}


def _read(folder: Path) -> list[dict[str, Any]]:
    try:
        lines = [found for _, found in read_metrics(folder)]
    except OSError as error:
        raise UsageError(f"{folder} is not a run folder with a finished epoch: {error}") from error
    if None in lines:
        print(
            f"{folder / METRICS} is damaged at line {lines.index(None) + 1}; such lines are left out.", file=sys.stderr
        )
    return [line for line in lines if line]


def _draw(runs: dict[str, list[dict[str, Any]]], metrics: list[str], opt: PlotOptions) -> None:
    require_extra("plot", "moyo plot", "matplotlib")
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    rows, columns = -(-len(metrics) // COLUMNS), min(len(metrics), COLUMNS)
    styles: dict[str, dict[str, Any]] = {"test": {"marker": "."}, "train": {"linestyle": ":"}}
    with rc_context({"text.parse_math": False}):  # a `$` in a name is text
        figure = Figure(figsize=(5 * columns, 3.6 * rows + 0.6), layout="constrained")
        for panel, name in enumerate(metrics, 1):
            axes = figure.add_subplot(rows, columns, panel, title=name, xlabel=opt.x)
            axes.grid(alpha=0.3)
            for number, lines in enumerate(runs.values()):
                for part, style in styles.items():
                    found = [line for line in lines if line[part].get(name) is not None]
                    axes.plot(
                        [line[opt.x] for line in found], [line[part][name] for line in found], f"C{number}", **style
                    )
        keys = [Line2D([], [], color=f"C{number}") for number in range(len(runs))]
        keys += [Line2D([], [], color="grey", **style) for style in styles.values()]
        figure.legend(keys, [*runs, *styles], loc="outside lower center", ncols=2 * columns, frameon=False)
        try:
            with replacing(opt.out, "--out") as path:
                figure.savefig(path, dpi=120, format=path.suffix[1:] if Path(opt.out).suffix else "png")
        except ValueError as error:
            raise UsageError(str(error) if isinstance(error, UsageError) else f"--out {opt.out}: {error}") from error

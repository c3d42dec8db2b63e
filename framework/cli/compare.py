"""`moyo compare`."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from framework.config.flags import Parser
from framework.errors import UsageError
from framework.io.intervals import interval, interval_text
from framework.io.run_folder import METRICS, logged_epochs
from framework.io.run_groups import Experiment, differing, experiments_of, place_of, runs_in
from framework.io.tables import table


def run(argv: list[str]) -> dict[str, Any]:
    parser = Parser({}, prog="moyo compare", description="List runs, with the settings in which they differ.")
    parser.add_argument("runs", nargs="+", metavar="RUN", help="run folders, or folders with runs at any depth")
    parser.add_json()
    experiments = experiments_of(runs_in(parser.parse(argv)["runs"]))
    names = differing([experiment.settings for experiment in experiments])
    rows = sorted((_row(experiment, names) for experiment in experiments), key=_rank)
    heads = ["run", *names, "seeds", "metric", "best", "95% interval", "samples", "seconds"]
    print(table([heads, *(_cells(row, names) for row in rows)]))
    return {"differ_in": names, "experiments": rows}


def _row(experiment: Experiment, names: list[str]) -> dict[str, Any]:
    runs = list(map(_result, experiment.folders))
    scored = [each for each in runs if each["best"] is not None]
    values = [each["best"] for each in scored]
    first = scored[0] if scored else {"metric": None, "maximize": None}
    settings = {name: experiment.settings[name] for name in names if name in experiment.settings}
    row: dict[str, Any] = {"name": place_of(experiment.folders), "settings": settings, "runs": runs}
    row |= {"metric": first["metric"], "maximize": first["maximize"]}
    return row | {"mean": float(np.mean(values)) if values else None, "interval": interval(values)}


def _result(folder: Path) -> dict[str, Any]:
    from framework.io import checkpoints  # it brings in torch

    lines = logged_epochs(folder)
    if not lines:
        raise UsageError(f"{folder / METRICS} has no whole line")
    found = {"out": str(folder), "samples": lines[-1]["samples"], "seconds": lines[-1]["seconds"]}
    with suppress(UsageError):  # it has no best checkpoint yet
        metric, best, maximize = checkpoints.score_of(folder)
        return found | {"metric": metric, "best": best if np.isfinite(best) else None, "maximize": maximize}
    return found | {"metric": None, "best": None, "maximize": None}


def _rank(row: dict[str, Any]) -> tuple[bool, str, float]:
    """The best first, among those with the same metric."""
    if row["mean"] is None:
        return True, "", 0
    return False, row["metric"], {True: -1, False: 1, None: 0}[row["maximize"]] * row["mean"]


def _cells(row: dict[str, Any], names: list[str]) -> list[Any]:
    values = [each["best"] for each in row["runs"] if each["best"] is not None]
    settings = [row["settings"].get(name, "") for name in names]
    samples, seconds = (sorted(each[name] for each in row["runs"]) for name in ("samples", "seconds"))
    return [
        row["name"],
        *(_setting(value) for value in settings),
        len(values),
        row["metric"] or "",
        f"{row['mean']:.4g}" if values else "",
        interval_text(values),
        " to ".join(f"{count:,}" for count in dict.fromkeys([samples[0], samples[-1]])),
        f"{np.mean(seconds):,.0f}",
    ]


def _setting(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

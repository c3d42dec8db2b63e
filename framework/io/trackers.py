"""`--tracker`: a process of its own copies metrics.jsonl to Weights & Biases or MLflow.

So a tracker that fails, hangs or draws random numbers cannot touch the run, and what it has missed is sent later.
"""

import json
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from framework.config.stored import values_of
from framework.io.run_folder import METRICS, read_metrics, read_options, replace_text

PROGRESS, LOG = "tracker.json", "tracker.log"
POLL_SECONDS, RETRY_SECONDS = 1.0, 60.0
LAST_SECONDS, INTERRUPTED_SECONDS = 90.0, 10.0  # for which the run's end waits for the tracker
PROJECT = "moyo"


class Wandb:
    def __init__(self, folder: Path, options: dict[str, Any], run_id: str | None) -> None:
        import wandb

        self.id = run_id or secrets.token_hex(8)
        names: dict[str, Any] = {
            "project": os.environ.get("WANDB_PROJECT", PROJECT),
            "name": os.environ.get("WANDB_NAME", _name(folder)),
        }
        self._run = wandb.init(id=self.id, resume="allow", dir=os.environ.get("WANDB_DIR", folder), **names)
        self._run.config.update(options, allow_val_change=True)

    def log(self, metrics: dict[str, float], step: int) -> None:
        self._run.log(metrics, step=step, commit=True)

    def finish(self, status: str) -> None:
        self._run.finish(exit_code=int(status == "FAILED"))


class Mlflow:
    def __init__(self, folder: Path, options: dict[str, Any], run_id: str | None) -> None:
        import mlflow

        self._mlflow = mlflow
        if not (run_id or "MLFLOW_EXPERIMENT_ID" in os.environ):
            mlflow.set_experiment(os.environ.get("MLFLOW_EXPERIMENT_NAME", PROJECT))
        run = mlflow.active_run() or mlflow.start_run(run_id, run_name=_name(folder))
        self.id, known = run.info.run_id, run.data.params
        # A parameter cannot change, so a new value, such as a larger budget, becomes a tag.
        mlflow.log_params({name: value for name, value in options.items() if name not in known})
        mlflow.set_tags({name: value for name, value in options.items() if known.get(name, str(value)) != str(value)})

    def log(self, metrics: dict[str, float], step: int) -> None:
        legal = {"".join(c if c.isalnum() or c in "_-. /" else "_" for c in name): x for name, x in metrics.items()}
        self._mlflow.log_metrics(legal, step)

    def finish(self, status: str) -> None:
        self._mlflow.end_run(status)


TRACKERS: dict[str, Any] = {"wandb": Wandb, "mlflow": Mlflow}


def _name(folder: Path) -> str:
    return f"{folder.parent.name}/{folder.name}" if folder.name.startswith("seed-") else folder.name


@contextmanager
def following(name: str, folder: Path) -> Iterator[None]:
    command = [sys.executable, "-m", __name__, name, str(folder.absolute())]
    with (folder / LOG).open("ab") as log:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True)
    status = "FAILED"
    try:
        yield
        status = "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        raise
    finally:
        try:
            process.communicate(f"{status}\n".encode(), LAST_SECONDS if status == "FINISHED" else INTERRUPTED_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
        if process.wait():
            with suppress(OSError):
                print(f"{name} did not get all metrics; see {folder / LOG}. --resume sends the rest.", file=sys.stderr)


class _Copier:
    def __init__(self, name: str, folder: Path) -> None:
        self._name, self._folder, self._saved = name, folder, {}
        self.tracker: Any = None
        if (folder / PROGRESS).exists():
            self._saved = json.loads((folder / PROGRESS).read_bytes())
        self._place = self._saved.setdefault(name, {"id": None, "epoch": 0})

    def send(self) -> None:
        if self.tracker is None:
            self.tracker = TRACKERS[self._name](self._folder, values_of(read_options(self._folder)), self._place["id"])
            self._note(id=self.tracker.id)
        for _, line in read_metrics(self._folder) if (self._folder / METRICS).exists() else ():
            if line and line["epoch"] > self._place["epoch"]:
                groups = {f"{part}/{name}": x for part in ("train", "test", "lr") for name, x in line[part].items()}
                numbers = {name: line[name] for name in ("epoch", "step", "seconds")} | groups
                self.tracker.log({name: x for name, x in numbers.items() if x is not None}, line["samples"])
                self._note(epoch=line["epoch"])

    def _note(self, **news: Any) -> None:
        self._place.update(news)
        replace_text(self._folder / PROGRESS, json.dumps(self._saved))


def main(name: str, folder: Path) -> None:
    """Until the run says how it ended, or dies."""
    ending = ThreadPoolExecutor(1).submit(sys.stdin.readline)
    with FileLock(folder / f".{PROGRESS}.lock"):
        copier, pause, seen = _Copier(name, folder), 0.0, None
        while not wait([ending], pause).done:
            try:
                size = (folder / METRICS).stat().st_size if (folder / METRICS).exists() else 0
                if size != seen:
                    copier.send()
                pause, seen = POLL_SECONDS, size
            except Exception as error:
                print(f"{time.ctime()}: {error!r}", flush=True)
                pause = RETRY_SECONDS
        copier.send()
        copier.tracker.finish(ending.result().strip() or "KILLED")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))

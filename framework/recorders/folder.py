"""The run folder and its options.json."""

import importlib.metadata
import itertools
import json
import platform
import time
from pathlib import Path
from typing import Any

from framework.errors import UsageError
from framework.options import Options

OPTIONS, METRICS = "options.json", "metrics.jsonl"
LIBRARIES = {"moyo-rl", "torch", "torchdata", "numpy", "numba", "h5py", "gymnasium", "safetensors"}


def existing_run(out: str | None) -> Path:
    if not out:
        raise UsageError("--resume and --skip_training need --out, the folder of the run")
    folder = Path(out).expanduser()
    if not (folder / OPTIONS).is_file():
        raise UsageError(f"--out {folder} holds no run: it has no {OPTIONS}")
    return folder


def read_options(folder: Path) -> dict[str, Any]:
    try:
        saved = json.loads((folder / OPTIONS).read_bytes())
        del saved["versions"]
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{folder / OPTIONS} is damaged: {error}") from error
    return saved


def open_run(opt: Options) -> Path:
    """Make the run's folder, or find it for `--resume`, and record the options there."""
    folder = existing_run(opt.out) if opt.resume else _claim(opt.out)
    found = [package for name in sorted(LIBRARIES) for package in importlib.metadata.distributions(name=name)]
    versions = {"python": platform.python_version(), **{package.name: package.version for package in found}}
    replace_text(folder / OPTIONS, json.dumps({**opt.portable(), "versions": versions}, indent=2) + "\n")
    return folder


def _has_results(folder: Path) -> bool:
    return (folder / METRICS).exists() or any(folder.glob("*.safetensors"))


def release_if_empty(folder: Path) -> None:
    """A run that failed before its first save leaves nothing to resume, so its name may be used again."""
    if not _has_results(folder):
        (folder / OPTIONS).unlink(missing_ok=True)


def replace_text(path: Path, text: str) -> None:
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


def _claim(out: str | None) -> Path:
    if out:
        folder = Path(out).expanduser()
        if not _try_claim(folder):
            raise UsageError(f"--out {folder} already holds a run: continue it with --resume, or name a new folder")
        return folder
    stamp = time.strftime("%Y%m%d-%H%M%S")
    folders = (Path("runs", f"{stamp}-{number}" if number > 1 else stamp) for number in itertools.count(1))
    return next(filter(_try_claim, folders))


def _try_claim(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if _has_results(folder):
            return False
        (folder / OPTIONS).touch(exist_ok=False)  # atomic, so two runs that start together cannot share a folder
    except OSError as error:
        if isinstance(error, FileExistsError) and folder.is_dir():
            return False
        raise UsageError(f"cannot make the run folder {folder}: {error.strerror}") from error
    return True

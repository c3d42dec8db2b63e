"""The run folder, its lock and its options.json."""

import hashlib
import importlib.metadata
import json
import os
import platform
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import safetensors
from filelock import FileLock, Timeout

from framework.config.flags import Trait, merged_dict
from framework.config.options import Options, as_json, origin_of
from framework.config.stored import ORIGIN, upgrade
from framework.errors import UsageError, writing
from framework.io.commits import current_commit
from framework.io.files import new_folders, partial_of

OPTIONS, METRICS, LOCK = "options.json", "metrics.jsonl", ".lock"
RUNS = Path("runs")
BEST, LAST = "best.safetensors", "last.safetensors"
LIBRARIES = {"moyo-rl", "torch", "torchdata", "numpy", "numba", "h5py", "gymnasium", "safetensors"}
_LINE: dict[str, Any] = {"epoch": int, "step": int, "samples": int, "seconds": int | float, "train": dict, "test": dict}
SHIPPED = {path.stem: path for path in (Path(__file__).parents[2] / "bundles").glob("*/*.safetensors")}
RESUMABLE = "the earlier checkpoints are whole, so make room and --resume"


def named_path(name: str | Path) -> Path:
    """A network that ships with Moyo goes by its name, unless a file or run of the user's has that too."""
    path = Path(name).expanduser()
    if (
        isinstance(name, str)
        and name in SHIPPED
        and not (path.is_file() or (path / OPTIONS).exists() or (path / BEST).exists())
    ):
        return SHIPPED[name]
    return path


def checkpoint_file(name: str | Path) -> Path:
    """A run folder stands for its best checkpoint."""
    path = named_path(name)
    return path / BEST if path.is_dir() else path


def absolute(name: str) -> str:
    """A checkpoint's name that holds in any working folder."""
    return name if named_path(name) in SHIPPED.values() else os.path.abspath(os.path.expanduser(name))


def checkpoint_digest(name: str | Path) -> str:
    with checkpoint_file(name).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def named_folder(out: str | None) -> Path:
    if not out:
        raise UsageError("--resume and --skip_training need --out, the folder of the run")
    return Path(out).expanduser()


def existing_run(out: str | None) -> Path:
    folder = named_folder(out)
    if not (folder / OPTIONS).is_file():
        raise UsageError(f"--out {folder} holds no run: it has no {OPTIONS}")
    return folder


def has_begun(folder: Path) -> bool:
    return (folder / OPTIONS).exists() or _has_results(folder)


def read_options(folder: Path) -> dict[str, Any]:
    """In today's form, whichever release wrote them."""
    first_seed = next(iter(seed_folders(folder)), None)
    try:
        saved = json.loads((folder / OPTIONS).read_bytes())
        del saved["versions"]
        if ORIGIN in saved:
            return upgrade(saved, {})
        of_seed = json.loads((first_seed / OPTIONS).read_bytes()) if first_seed else None
        return upgrade(saved, _header((first_seed or folder) / LAST), of_seed)
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{folder / OPTIONS} is damaged: {error}") from error


def _header(checkpoint: Path) -> dict[str, str]:
    """A missing or damaged one is reported when it is loaded."""
    with suppress(OSError, safetensors.SafetensorError), safetensors.safe_open(checkpoint, "np") as file:
        return file.metadata() or {}
    return {}


def write_options(folder: Path, options: Mapping[str, Any]) -> None:
    found = [package for name in sorted(LIBRARIES) for package in importlib.metadata.distributions(name=name)]
    versions: dict[str, Any] = {"python": platform.python_version(), **{each.name: each.version for each in found}}
    if commits := _commits(folder):
        versions["git"] = commits
    replace_text(folder / OPTIONS, json.dumps({**options, "versions": versions}, indent=2) + "\n")


def _commits(folder: Path) -> list[str]:
    """The one that the run began with, and those that it was resumed with."""
    earlier = []
    if (folder / OPTIONS).exists():
        earlier = json.loads((folder / OPTIONS).read_bytes())["versions"].get("git", [])
    now = current_commit()
    return earlier if now is None or earlier[-1:] == [now] else [*earlier, now]


def refuse_changes(
    given: Mapping[str, Any], saved: Mapping[str, Any], folder: Path, traits: Mapping[str, Trait]
) -> None:
    changed = {
        name: traits.get(name, Trait.NONE) for name in given if not agrees(given[name], saved.get(name, given[name]))
    }
    new_budget = any(Trait.BUDGET in each for each in changed.values())
    for name, its in changed.items():
        # Until there is a best checkpoint, a misspelt --loss can be corrected.
        correction = name in ("loss", "maximize") and not (folder / BEST).exists()
        if not (Trait.FREE in its or correction or (Trait.RATE in its and new_budget)):
            remedy = "give a new budget with it, or " if Trait.RATE in its else ""
            kept = f"--resume keeps the run's --{name} {saved[name]}"
            raise UsageError(f"{kept}; to change it, {remedy}start a new run with --init_from")


def agrees(given: Any, saved: Any) -> bool:
    """A dict need not repeat all of the saved keys, and a path may have been saved in full."""
    if isinstance(given, str) and os.path.abspath(os.path.expanduser(given)) == saved:
        return True
    return merged_dict(saved, given) == saved or as_json(merged_dict(saved, given)) == saved


def read_metrics(folder: Path) -> list[tuple[bytes, dict[str, Any] | None]]:
    """Each whole line of metrics.jsonl, and its content unless it is damaged."""

    def parsed(line: bytes) -> dict[str, Any] | None:
        with suppress(ValueError, TypeError, LookupError):
            found = json.loads(line)
            if all(isinstance(found[key], kind) for key, kind in _LINE.items()):
                return found
        return None

    return [(line + b"\n", parsed(line)) for line in (folder / METRICS).read_bytes().split(b"\n")[:-1]]


def logged_epochs(folder: Path) -> list[dict[str, Any]]:
    """The undamaged lines of metrics.jsonl, if it is there yet."""
    return [line for _, line in read_metrics(folder) if line] if (folder / METRICS).exists() else []


@contextmanager
def open_run(opt: Options, out: str | None, resume: bool) -> Iterator[Path]:
    """Make the run's folder, or find it for `--resume`, and keep other runs out of it."""
    with ExitStack() as stack:
        for folder in [named_folder(out)] if out or resume else new_folders(RUNS):
            locked = lock_folder(folder, stack)
            if locked and (resume or not has_begun(folder)):
                break
            stack.close()
        else:
            if not locked:
                raise UsageError(f"--out {folder} is in use by another run")
            raise UsageError(f"--out {folder} already holds a run: continue it with --resume, or name a new folder")
        if has_begun(folder):
            refuse_changes(opt.portable(), read_options(existing_run(out)), folder, origin_of(opt).traits)
        try:
            yield folder
        finally:
            if not _has_results(folder):  # there is nothing to resume, so the name may be used again
                (folder / OPTIONS).unlink(missing_ok=True)


def lock_folder(folder: Path, stack: ExitStack) -> bool:
    """The system drops the lock when its process dies."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        stack.enter_context(FileLock(folder / LOCK, timeout=0))
    except Timeout:
        return False
    except OSError as error:
        raise UsageError(f"cannot make the run folder {folder}: {error.strerror}") from error
    return True


def _has_results(folder: Path) -> bool:
    return (folder / METRICS).exists() or any(folder.glob("*.safetensors")) or bool(seed_folders(folder))


def seed_folder(folder: Path, seed: int) -> Path:
    return folder / f"seed-{seed}"


def seed_folders(folder: Path) -> list[Path]:
    """The runs of --seeds within it. A folder that merely has such subfolders is not a run's."""
    begun = [path.parent for path in sorted(folder.glob(f"seed-*/{OPTIONS}"))]
    return begun if (folder / OPTIONS).exists() else []


def write_text(path: Path, text: str, mode: str, name: Path | None = None) -> None:
    with (
        writing(name or path, RESUMABLE),
        path.open(mode, encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


def replace_text(path: Path, text: str) -> None:
    with partial_of(path) as partial:
        write_text(partial, text, "w", path)
        partial.replace(path)

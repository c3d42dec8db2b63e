"""`moyo info`."""

import dataclasses
from pathlib import Path
from typing import Any

from framework.config.experience import SAMPLE
from framework.config.flags import Parser, flag, flags_of, settings_of
from framework.errors import UsageError
from framework.io.run_folder import OPTIONS, named_path
from framework.io.terminal import printable
from framework.tasks.games.records import PARTITIONS
from framework.tasks.registry import SAMPLE_JOB

SHOWN = 10  # players


@dataclasses.dataclass
class InfoOptions:
    """A data set."""

    datasource: str | None = flag(None, "the data set's name, instead of a path")
    dataset_dir: str | None = flag(None, "the data set's folder; ./dataset by default")


def _describe(name: str, folder: str | None) -> dict[str, Any]:
    path = named_path(name)
    if path.is_dir() and not (path / OPTIONS).exists() and len(sets := list(path.glob("*_train.h5"))) == 1:
        path = path / sets[0].name.removesuffix("_train.h5")
    place = Path(SAMPLE_JOB.folder({"datasource": name, "dataset_dir": folder})).expanduser()
    stems = [stem for stem in (place / name, path) if Path(f"{stem}_train.h5").is_file()]
    if (path.suffix == ".h5" and path.is_file()) or (stems and (folder or not (path / OPTIONS).exists())):
        from framework.tasks.games.data_info import describe_data  # numba is slow to import

        if not stems:
            return describe_data(path.parent, [path.stem])
        return describe_data(stems[0].parent, [f"{stems[0].name}_{partition}" for partition in PARTITIONS])
    if not (path.is_file() or (path / OPTIONS).exists()):
        known = sorted(
            each.name.removesuffix("_train.h5") for each in (path if path.is_dir() else place).glob("*_train.h5")
        )
        raise UsageError(
            f"there is no run, checkpoint or data set named {name} (data sets found: {', '.join(known) or 'none'})"
        )
    from framework.tasks.info import describe_checkpoint, describe_run  # it brings in torch

    return describe_run(path) if path.is_dir() else describe_checkpoint(path)


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(
            f"{_text(key)}: {f'({_text(each)})' if isinstance(each, dict) else _text(each)}"
            for key, each in value.items()
        )
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"
    return printable(str(value))


def run(argv: list[str]) -> dict[str, Any]:
    parser = Parser(
        flags_of([InfoOptions]), prog="moyo info", description="Show what a data set, checkpoint or run holds."
    )
    parser.add_argument("path", nargs="?", help="a data set's name or file, a checkpoint, or a run folder")
    parser.add_json()
    given = parser.parse(argv)
    opt = settings_of(InfoOptions, given)
    if bool(given["path"]) == bool(opt.datasource):
        raise UsageError("name one data set, checkpoint or run folder")
    usual = "dataset" if opt.datasource not in (None, SAMPLE) else None  # then a run of that name is not meant
    found = _describe(opt.datasource or given["path"], opt.dataset_dir or usual)
    for key, value in found.items():
        if key == "players" and len(value) > SHOWN:
            print(f"{key:16}{len(value):,}, of whom the most frequent are {_text(dict([*value.items()][:SHOWN]))}")
        elif key != "options":  # too many to read; --json has them
            print(f"{key:16}{_text(value) or 'none'}")
    return found

"""`moyo index`."""

import dataclasses
import shlex
from pathlib import Path
from typing import Any

from framework.errors import UsageError
from framework.flags import Parser, flag, flags_of


@dataclasses.dataclass
class IndexOptions:
    """The data set."""

    datasource: str | None = flag(None, "its name; the files are NAME_train.h5 and NAME_test.h5 (required)")
    dataset_dir: str = flag("./dataset", "the folder to write to")
    test_fraction: float = flag(0.1, "the share of games held out for testing", ge=0, le=1)
    board_size: int = flag(19, "games on other boards are skipped", ge=5, le=19)
    encoding: str | None = flag(None, "of all the files, such as utf-8 or gbk; detected for each by default")
    progress: bool | None = flag(None, "show a progress bar; on by default in a terminal")


def run(argv: list[str]) -> dict[str, Any]:
    parser = Parser(flags_of([IndexOptions]), prog="moyo index", description="Turn game records into a data set.")
    parser.add_argument(
        "sources", nargs="+", metavar="SOURCE", help="SGF, GIB or NGF files, folders, tar or zip archives"
    )
    given = parser.parse(argv)
    sources, opt = given.pop("sources"), IndexOptions(**given)
    if not opt.datasource or Path(opt.datasource).name != opt.datasource:
        raise UsageError("--datasource NAME is required, and is a plain name; --dataset_dir gives the folder")
    try:
        b" ".decode(opt.encoding or "ascii", "replace")
    except LookupError as error:
        raise UsageError(f"--encoding: {error}") from None
    from forward_models.go.index import index_games  # numba is slow to import

    folder = Path(opt.dataset_dir).expanduser()
    paths = {partition: folder / f"{opt.datasource}_{partition}.h5" for partition in ("train", "test")}
    verb = "Replaced" if paths["train"].exists() else "Wrote"
    try:
        report = index_games(
            sources,
            opt.datasource,
            folder,
            size=opt.board_size,
            test_fraction=opt.test_fraction,
            progress=opt.progress,
            encoding=opt.encoding,
        )
    except OSError as error:
        raise UsageError(f"cannot write the data set to {folder}: {error}") from error
    print(f"Kept {report.games:,} games with {report.moves:,} moves; left out {report.duplicates:,} duplicates.")
    for reason in report.reasons():
        print(f"  {reason}")
    if report.garbled:
        first = report.examples["garbled"]
        print(f"  {report.garbled} have an unreadable rank, counted as 1d (first: {first}); --encoding may mend that")
    print(f"{verb} {paths['train']} ({report.train:,} games) and {paths['test']} ({report.test:,}).")
    if report.train and report.test:
        place = ["--dataset_dir", str(folder)] if "dataset_dir" in given else []
        print(f"Next, try: {shlex.join(['moyo', 'train', '--datasource', opt.datasource, *place])}")
    else:
        print("Training needs games in both files: index more, or change --test_fraction.")
    return {name: value for name, value in vars(report).items() if name not in ("garbled", "examples")}

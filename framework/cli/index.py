"""`moyo index`."""

import dataclasses
from pathlib import Path
from typing import Any

from forward_models.processes import usable_cores
from framework.config.flags import Parser, flag, flags_of
from framework.errors import UsageError, writing
from framework.io import shell


@dataclasses.dataclass
class IndexOptions:
    """The data set."""

    datasource: str | None = flag(None, "the data set's name; its files are NAME_train.h5 and NAME_test.h5 (required)")
    dataset_dir: str = flag("./dataset", "the folder to write to")
    replace: bool = flag(False, "replace the data set; by default the games are added to it")
    test_fraction: float | None = flag(
        None, "the share of games held out for evaluation; 0.1 for a new data set", ge=0, le=1
    )
    board_size: int | None = flag(None, "keep games on this board size; 19 for a new data set", ge=5, le=19)
    min_rank: str | None = flag(None, "keep games in which both players have this rank or more, such as 3k, 5d or 1p")
    max_rank: str | None = flag(None, "keep games in which both players have this rank or less")
    player: str | None = flag(None, "keep this player's games, and learn only from that side's moves in them")
    min_moves: int = flag(1, "keep games of this many moves or more", ge=0)
    max_handicap: int | None = flag(None, "keep games with at most this many handicap stones", ge=0)
    encoding: str | None = flag(None, "the files' text encoding, such as utf-8 or gbk; detected by default")
    nprocess: int | None = flag(None, "processes that read the files; by default one for each core", ge=0)
    progress: bool | None = flag(None, "show a progress bar; on by default in a terminal")


def run(argv: list[str]) -> dict[str, Any]:
    parser = Parser(flags_of([IndexOptions]), prog="moyo index", description="Turn game records into a data set.")
    parser.add_argument(
        "sources", nargs="+", metavar="SOURCE", help="SGF, GIB or NGF files, folders, archives, or torchnet .idx files"
    )
    parser.add_json()
    given = parser.parse(argv)
    sources, opt = given.pop("sources"), IndexOptions(**given)
    if not opt.datasource or Path(opt.datasource).name != opt.datasource:
        raise UsageError("--datasource NAME is required, and is a plain name; --dataset_dir gives the folder")
    try:
        b" ".decode(opt.encoding or "ascii", "replace")
    except (LookupError, UnicodeError) as error:
        raise UsageError(f"--encoding: {error}") from None
    from forward_models.go.index import SKIPPED_SUFFIX, index_games  # numba is slow to import

    folder = Path(opt.dataset_dir).expanduser()
    with writing(f"the data set in {folder}", "any earlier one is unchanged"):
        report = index_games(
            sources,
            opt.datasource,
            folder,
            size=opt.board_size,
            test_fraction=opt.test_fraction,
            filters=_filters(opt),
            replace=opt.replace,
            processes=usable_cores() if opt.nprocess is None else opt.nprocess,
            progress=opt.progress,
            encoding=opt.encoding,
        )
    stem = folder / opt.datasource
    print(f"Added {report.added:,} games, and left out {report.duplicates:,} duplicates.")
    if report.games > report.added:
        print(f"  {report.games - report.added:,} were there before and are kept; --replace would discard them")
    for reason in report.reasons():
        print(f"  {reason}".encode(errors="backslashreplace").decode())  # a file's name need not be valid text
    if report.skipped:
        print(f"  {stem}{SKIPPED_SUFFIX} lists the skipped games")
    if report.garbled:
        first = report.examples["garbled"]
        print(f"  {report.garbled} have an unreadable rank, counted as 1d (first: {first!r}); --encoding may fix that")
    print(f"{stem}_train.h5 has {report.train:,} games and {stem}_test.h5 {report.test:,}: {report.moves:,} moves.")
    if report.train and report.test:
        place = ["--dataset_dir", str(folder)] if "dataset_dir" in given else []
        print(f"Next, try: {shell.join(['moyo', 'train', '--datasource', opt.datasource, *place])}")
    else:
        print("Training needs games in both files: index more, or use --replace with another --test_fraction.")
    return {name: value for name, value in vars(report).items() if name not in ("garbled", "examples")}


def _filters(opt: IndexOptions) -> Any:
    from forward_models.go.ranks import from_flag
    from forward_models.go.selection import Filters

    least, most = (
        None if text is None else from_flag(name, text)
        for name, text in (("--min_rank", opt.min_rank), ("--max_rank", opt.max_rank))
    )
    if least is not None and most is not None and least > most:
        raise UsageError(
            f"--min_rank {opt.min_rank} is stronger than --max_rank {opt.max_rank}, so no game could be kept"
        )
    return Filters(least, opt.min_moves, opt.max_handicap, most, opt.player)

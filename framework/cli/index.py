"""`moyo index`."""

import dataclasses
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from forward_models.games.names import KNOWN
from forward_models.processes import usable_cores
from forward_models.user_code import names_code
from framework.cli import index_logs
from framework.config.flags import Parser, flag, flags_of, settings_of
from framework.errors import UsageError, writing
from framework.io import shell
from framework.io.terminal import printable
from framework.tasks.games.kind import flags_of_kinds, kind_of
from framework.tasks.games.options import MIN_TIME_HELP

if TYPE_CHECKING:
    from forward_models.records.format import RecordFormat
    from forward_models.records.selection import Filters

USUAL_GAME = "go"


@dataclasses.dataclass
class IndexOptions:
    """The data set."""

    datasource: str | None = flag(None, "the data set's name; its files are NAME_train.h5 and NAME_test.h5 (required)")
    dataset_dir: str = flag("./dataset", "the folder to write to")
    replace: bool = flag(False, "replace the data set; by default the records are added to it")
    test_fraction: float | None = flag(
        None, "the share of games or episodes held out for evaluation; 0.1 for a new data set", ge=0, le=1
    )
    game: str | None = flag(None, f"{KNOWN}; go for a new data set by default")
    min_rank: str | None = flag(None, "keep games in which both players have this rank or rating or more: 5d, or 1800")
    max_rank: str | None = flag(None, "keep games in which both players have this rank or rating or less")
    player: str | None = flag(None, "keep this player's games, and learn only from that side; | separates spellings")
    min_moves: int = flag(1, "keep games of this many moves or more, counting both sides'", ge=0)
    min_time: float | None = flag(None, MIN_TIME_HELP, ge=0)
    encoding: str | None = flag(None, "the files' text encoding, such as utf-8 or gbk; detected by default")
    nprocess: int | None = flag(None, "processes that read the files; by default one for each core", ge=0)
    progress: bool | None = flag(None, "show a progress bar; on by default in a terminal")


def run(argv: list[str]) -> dict[str, Any]:
    flags = flags_of([IndexOptions]) | flags_of_kinds("index") | flags_of([index_logs.LogOptions])
    parser = Parser(flags, prog="moyo index", description="Turn game records, or a controller's logs, into a data set.")
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="files, folders or archives of games (PGN, JSON lines, SGF, GIB, NGF, .idx), or logs (CSV, Parquet)",
    )
    parser.add_json()
    given = parser.parse(argv)
    sources, opt = given.pop("sources"), settings_of(IndexOptions, given)
    if not opt.datasource or Path(opt.datasource).name != opt.datasource:
        raise UsageError("--datasource NAME is required, and is a plain name; --dataset_dir gives the folder")
    from forward_models.records.index import index_games
    from forward_models.records.reading import SKIPPED_SUFFIX, check_encoding

    check_encoding(opt.encoding)
    folder = Path(opt.dataset_dir).expanduser()
    if index_logs.is_meant(sources, given, folder):
        return index_logs.run(sources, given, folder)
    (kind := kind_of(game := _game(opt, folder))).refuse_others("index", given)
    format = kind.record_format(game, given)
    with writing(f"the data set in {folder}", "any earlier one is unchanged"):
        report = index_games(
            sources,
            opt.datasource,
            folder,
            format,
            test_fraction=opt.test_fraction,
            filters=_filters(opt, format),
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
        print(f"  {printable(reason)}")
    if report.skipped:
        print(f"  {stem}{SKIPPED_SUFFIX} lists the skipped games")
    if report.garbled:
        first = report.examples["garbled"]
        print(f"  {report.garbled} have an unreadable rank, counted as 1d (first: {first!r}); --encoding may fix that")
    print(f"{stem}_train.h5 has {report.train:,} games and {stem}_test.h5 {report.test:,}: {report.moves:,} moves.")
    if report.train and report.test:
        place = ["--dataset_dir", str(folder)] if "dataset_dir" in given else []
        place += ["--game", game] if names_code("game", game) else []
        print(f"Next, try: {shell.join(['moyo', 'train', '--datasource', opt.datasource, *place])}")
    else:
        print("Training needs games in both files: index more, or use --replace with another --test_fraction.")
    return {name: value for name, value in vars(report).items() if name not in ("garbled", "examples")}


def _game(opt: IndexOptions, folder: Path) -> str:
    """A data set that is added to knows its own."""
    from forward_models import IndexedDataset
    from forward_models.records.data_sets import trusted_game

    if opt.replace or not (folder / f"{opt.datasource}_train.h5").exists():
        return opt.game or USUAL_GAME
    with closing(IndexedDataset([f"{opt.datasource}_train"], folder)) as old:
        return trusted_game(old, opt.game)


def _filters(opt: IndexOptions, format: "RecordFormat") -> "Filters":
    from forward_models.records.selection import Filters

    least, most = (
        None if text is None else format.rank_of_flag(name, text)
        for name, text in (("--min_rank", opt.min_rank), ("--max_rank", opt.max_rank))
    )
    if least is not None and most is not None and least > most:
        raise UsageError(
            f"--min_rank {opt.min_rank} is stronger than --max_rank {opt.max_rank}, so no game could be kept"
        )
    return Filters(least, most, opt.player, opt.min_moves, opt.min_time)

"""A CSV or Parquet file as a DuckDB view with the columns `line`, `c0`, `c1` and so on."""

import csv
import glob
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import chardet

from forward_models.logs import cells
from forward_models.logs.columns import listed
from forward_models.protocol import ForwardModelError

SEPARATORS = ",;\t|"
TITLE_ROWS = 100  # the most that may stand above the header
SPARE_CELLS = 2  # read beyond the header, to notice a row that is too long
SAMPLED_BYTES = 2**20
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
SETTINGS: dict[str, Any] = {"threads": 1, "enable_external_file_cache": False, "autoinstall_known_extensions": False}
# In megabytes. DuckDB keeps the text that it has read until its limit is reached, and sorts on disk beyond it.
STREAMING, PER_COLUMN, SORTING = 32, 1, 512
BATCH = 2048  # rows


class Table:
    """`line` counts rows as a spreadsheet does, with the title, the header and empty rows."""

    def __init__(self, path: Path, database: Any, scratch: Path, needed: Sequence[str], encoding: str | None) -> None:
        self.path, self._database = path, database
        self.separator: str | None = None
        self._types: list[str] = []
        if path.suffix.lower() in (".parquet", ".pq"):
            self._open_parquet()
        else:
            self._open_csv(scratch / "rows.csv", needed, encoding)

    def _open_parquet(self) -> None:
        source = f"read_parquet({cells.literal(glob.escape(str(self.path.resolve())))})"
        described = self._database.execute(f"DESCRIBE FROM {source}").fetchall()
        self.names, self._types = [row[0].strip() for row in described], [row[1] for row in described]
        places = ", ".join(f"c{place}" for place in range(len(self.names)))
        self._database.execute(
            f"CREATE VIEW log AS SELECT row_number() OVER () AS line, * FROM {source} AS t({places})"
        )

    def _open_csv(self, copy: Path, needed: Sequence[str], encoding: str | None) -> None:
        with self.path.open("rb") as file:
            head = file.read(SAMPLED_BYTES)
        guess = chardet.detect(head, include_encodings=ENCODINGS, no_match_encoding="utf-8", compat_names=False)
        encoding = encoding or guess["encoding"] or "utf-8"
        try:
            above = self._copy_rows(copy, needed, encoding)
        except (UnicodeError, csv.Error) as error:
            raise ForwardModelError(
                f"{self.path} is not a table in {encoding}; --encoding names another: {error}"
            ) from None
        places = [f"c{place}" for place in range(len(self.names) + SPARE_CELLS)]
        self._types = ["VARCHAR"] * len(places)
        self.limit_memory(STREAMING)
        layout = ", ".join(f"{place}: 'VARCHAR'" for place in places)
        source = (
            f"read_csv({cells.literal(glob.escape(str(copy)))}, columns={{{layout}}}, auto_detect=false, header=false, "
            f"""delim={cells.literal(self.separator or ",")}, quote='"', escape='"', null_padding=true, """
            "parallel=false, buffer_size=4194304, hive_partitioning=false)"
        )
        numbered = f"SELECT row_number() OVER () + {above} AS line, * FROM {source}"
        is_filled = f"coalesce({', '.join(map(cells.text, places))}) IS NOT NULL"
        self._database.execute(f"CREATE VIEW log AS FROM ({numbered}) WHERE {is_filled}")

    def _copy_rows(self, copy: Path, needed: Sequence[str], encoding: str) -> int:
        """Write what is under the header as UTF-8, and return the header's row.

        The header is the first row with the `needed` names. DuckDB's own guess takes decimal commas for separators,
        and drops all rows above a ragged one as a title.
        """
        nearest: list[str] = []
        for separator in SEPARATORS:
            with self.path.open(encoding=encoding) as file:
                rows = itertools.islice(csv.reader(file, delimiter=separator, skipinitialspace=True), TITLE_ROWS)
                for number, row in enumerate(rows, 1):
                    names = [name.strip().lstrip("\ufeff") for name in row]
                    if set(needed) <= set(names):
                        self.names, self.separator = names, separator
                        with copy.open("w", encoding="utf-8", newline="\n") as out:
                            # DuckDB would pass over an empty line, and not count it.
                            out.writelines('""\n' if line == "\n" else line for line in file)
                        return number
                    nearest = max(nearest, names, key=lambda row: (len(set(needed) & set(row)), _words(row)))
        absent = [name for name in needed if name not in nearest]
        raise ForwardModelError(
            f"{self.path} has no column {listed(absent)}; its header seems to be {listed(nearest[:40])}"
        )

    def limit_memory(self, megabytes: int) -> None:
        self._database.execute(f"SET memory_limit = '{megabytes + PER_COLUMN * len(self.names)}MB'")

    def cell(self, name: str) -> str:
        if name not in self.names:
            raise ForwardModelError(f"{self.path} has no column {name!r}, only {listed(self.names)}")
        if self.names.count(name) > 1:
            raise ForwardModelError(f"{self.path} has two columns named {name!r}")
        return f"c{self.names.index(name)}"

    def is_text(self, name: str) -> bool:
        return self._types[int(self.cell(name)[1:])] == "VARCHAR"

    @property
    def surplus(self) -> str:
        """SQL for whether a row has more cells than the header."""
        spare = [cells.text(f"c{place}") for place in range(len(self.names), len(self._types))]
        return f"coalesce({', '.join(spare)}) IS NOT NULL" if spare else "false"

    def first(self, query: str) -> tuple[Any, ...] | None:
        return self._database.execute(f"{query} LIMIT 1").fetchone()

    def batches(self, query: str) -> Iterator[list[tuple[Any, ...]]]:
        result = self._database.execute(query)
        while rows := result.fetchmany(BATCH):
            yield rows

    def text_at(self, line: int, name: str) -> str | None:
        return (self.first(f"SELECT {cells.text(self.cell(name))} FROM log WHERE line = {line}") or (None,))[0]

    def error(self, line: int, name: str | None, cause: str) -> ForwardModelError:
        return ForwardModelError(f"{self.path}, row {line}{f', column {name!r}' if name else ''}: {cause}")


def _words(row: list[str]) -> int:
    return sum(name[:1].isalpha() for name in row)


@contextmanager
def open_table(path: Path, needed: Sequence[str], encoding: str | None, scratch: Path) -> Iterator[Table]:
    """Temporary files go under `scratch`."""
    import duckdb

    with TemporaryDirectory(prefix=".moyo-", dir=scratch) as name:
        folder = Path(name).resolve()
        try:
            with duckdb.connect(config={**SETTINGS, "temp_directory": str(folder)}) as database:
                database.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
                yield Table(path, database, folder, needed, encoding)
        except duckdb.Error as error:
            cause = " ".join(str(error).split("\n\n")[0].splitlines()[:3])
            raise ForwardModelError(f"cannot read {path}: {cause}") from error

"""Tables become data sets. Where a test names another project, its users reported that fault."""

from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pytest

from forward_models import IndexedDataset
from forward_models.logs.data_sets import columns_of, read_episodes
from framework.cli import main
from tests.helpers import as_json
from tests.toy_logs import COLUMNS, HEADER, rows, write

TABLE = rows(14)
CLEAN = "\n".join(",".join(map(str, row)) for row in [HEADER, *TABLE]) + "\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
LINES = CLEAN.splitlines(keepends=True)


def index(content, *flags, name="log", file="log.csv"):
    Path(file).write_bytes(content.encode() if isinstance(content, str) else content)
    return main(["index", file, "--datasource", name, *COLUMNS, *flags])


def opened(name="log"):
    return closing(IndexedDataset([f"{name}_train", f"{name}_test"]))


def summary(name="log"):
    with opened(name) as dataset:
        return dataset.digest, columns_of(dataset)


def with_cell(line, column, value, text=CLEAN, separator=","):
    table = [row.split(separator) for row in text.splitlines()]
    table[line - 1][HEADER.index(column)] = value
    return "\n".join(map(separator.join, table)) + "\n"


def test_the_rows_of_a_day_are_one_record(capsys):
    found = as_json(capsys, "index", write("log.csv", TABLE), "--datasource", "log", *COLUMNS)
    assert (found["episodes"], found["test"], found["rows"]) == (14, 2, 168)
    with opened() as dataset:
        day = next(record for record in dataset if record["episode"] == "3")
        episode = read_episodes(dataset)[0]
    expected = np.array(TABLE[36:48], np.float32)
    assert np.array_equal(np.column_stack([day["s"], day["a"], day["r"]]), expected[:, 1:]) and not day["terminated"]
    assert (len(episode.s), len(episode.r)) == (12, 11)  # the last row has no successor
    assert episode.total == pytest.approx(sum(row[4] for row in TABLE[:12]), abs=1e-5)
    assert as_json(capsys, "info", "log")["observations"] == "price, charge"


SAVED = {
    "semicolons and decimal commas": GERMAN,
    "a byte order mark and CRLF": "\ufeff" + GERMAN.replace("\n", "\r\n"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "a title in cp1252": ("Tagebuch für März, Halle 2\n\n" + GERMAN).encode("cp1252"),
    "a padded title": "Plant log;;;;\n;;;;\n" + GERMAN,
    "empty rows": "".join([*LINES[:5], "\n", ",,,,\n", *LINES[5:], "\n,,,,\n"]),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "quoted decimal commas": "\n".join(",".join(f'"{x}"' for x in row.split(";")) for row in GERMAN.splitlines()),
    "spaces and a typeset minus": CLEAN.replace(",", " , ").replace("-", "\u2212"),
    "the index of pandas": "".join(f"{n - 1 if n else ''},{line}" for n, line in enumerate(LINES)),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_as_spreadsheets_save_it_gives_the_same_data_set(name):
    assert index(CLEAN, name="clean") == index(SAVED[name], file="it's [1].csv") == 0
    assert summary() == summary("clean")


def test_parquet_and_rows_in_any_order_give_the_same_episodes():
    index(CLEAN, name="clean")
    duckdb.sql("COPY (FROM 'log.csv') TO 'log.parquet'")
    assert main(["index", "log.parquet", "--datasource", "log", *COLUMNS]) == 0
    assert summary() == summary("clean")
    timed = [[*row, f"2026-03-01 {n % 12:02}:00"] for n, row in enumerate(TABLE)]
    write("mixed.csv", sorted(timed, key=lambda row: row[-1], reverse=True), [*HEADER, "at"])
    assert main(["index", "mixed.csv", "--datasource", "mixed", *COLUMNS, "--time_column", "at"]) == 0
    with opened("mixed") as mixed, opened("clean") as clean:
        assert {each["digest"].tobytes() for each in mixed} == {each["digest"].tobytes() for each in clean}


REFUSED = {
    "row 7, column 'price': the value is missing": with_cell(7, "price", ""),
    "row 7, column 'euros': the value is missing": with_cell(7, "euros", "NaN"),
    "row 7, column 'day': the value is missing": with_cell(7, "day", ""),
    "row 9, column 'charge': 'full' is not a finite number": "Log\n\n" + with_cell(7, "charge", "full"),
    "row 8, column 'power': 'off' is not a finite number": with_cell(7, "power", "off").replace("\n0,", "\n\n0,", 1),
    "row 7, column 'price': '1e99' is not a finite": with_cell(7, "price", "1e99"),
    "row 7, column 'price': '1.234' is ambiguous": with_cell(7, "price", "1.234", GERMAN, ";"),
    "row 7, column 'price': '1,234' is ambiguous": with_cell(7, "price", '"1,234"'),
    "row 7, column 'price': '1.5' does not fit the decimal comma": with_cell(7, "price", "1.5", GERMAN, ";"),
    "row 2, column 'price': '1,250' is ambiguous": "day;price;power;euros\n1;1,250;1;2\n",
    # DuckDB's sniffer takes all rows above a longer one for a title.
    "row 7: it has more cells than the header": with_cell(7, "euros", "1,5"),
    "row 170, column 'day': episode '0' comes a second time": CLEAN + LINES[1],
    "no column 'euros'; its header seems to be 'day', 'price'": CLEAN.replace("euros", "Euros"),
    "two columns named 'price'": CLEAN.replace("charge", "price"),
    "'done' seems to mark the ends": CLEAN.replace("charge", "done"),
    "row 2, column 'terminated': the task ends here": "day,x,power,euros,terminated\n1,0,1,1,true\n1,0,0,1,false\n",
    "no rows in": LINES[0],
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_table_is_refused_by_row_and_column_and_nothing_is_lost(message, capsys):
    index(CLEAN)
    before = summary()
    assert index(REFUSED[message], "--replace") != 0
    assert message in capsys.readouterr().err
    assert summary() == before and not list(Path("dataset").glob(".moyo*"))


def test_a_stated_decimal_mark_settles_the_thousands():
    assert index("day;x;power;euros\n1;1.250;1;2.000,5\n1;1 250,5;0;1,250\n", "--decimal", "comma") == 0
    with opened() as dataset:
        assert (dataset[0]["s"].ravel().tolist(), dataset[0]["r"].tolist()) == ([1250, 1250.5], [2000.5, 1.25])


def test_adding_gives_what_one_import_gives_and_leaves_out_duplicates(capsys):
    index(CLEAN, name="whole")
    index("".join(LINES[: 1 + 5 * 12]))
    found = as_json(capsys, "index", write("all.csv", TABLE), "--datasource", "log")
    assert (found["added"], found["duplicates"]) == (9, 5) and summary() == summary("whole")
    assert main(["index", "all.csv", "--datasource", "log", "--reward_column", "price"]) != 0
    assert "--reward_column euros, not price" in capsys.readouterr().err


def test_categories_may_have_gaps_and_keep_their_index_when_more_come():
    """d3rlpy counts [0, 2, 3] as four actions."""
    index("day,x,power,euros\n1,0,3,1\n1,1,0.0,1\n1,1,2,1\n1,1,0,1\n")
    index("day,x,power,euros\n2,0,1,1\n2,0,3,1\n")
    with opened() as dataset:
        assert columns_of(dataset).categories == [[0, 2, 3, 1]]
        assert [record["a"].ravel().tolist() for record in dataset] == [[2, 0, 1, 0], [3, 2]]


def test_whole_numbers_can_be_declared_continuous():
    """d3rlpy could not be told so."""
    index("day,x,power,euros\n1,0,14,1\n1,1,10,1\n", "--action_type", "numbers")
    assert (summary()[1].low, summary()[1].high, summary()[1].categories) == ([10], [14], None)


def test_it_says_what_it_assumed_of_the_last_rows_and_takes_episodes_of_one_row(capsys):
    """d3rlpy failed on an episode of one step."""
    index("day,x,power,euros\n1,0,on,1\n2,1,off,1\n2,1,on,1\n", name="stops")
    assert "assumed: at an episode's last row the log merely stops" in capsys.readouterr().out
    index("day,x,power,euros,terminated\n1,0,on,5,TRUE\n2,1,off,1,0\n2,1,on,1,0\n")
    with opened() as dataset:
        assert [(each.r.tolist(), each.terminated) for each in read_episodes(dataset)] == [([5], True), ([1], False)]

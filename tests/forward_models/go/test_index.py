import gzip
import itertools
import json
import os
import shutil
import signal
from functools import partial
from pathlib import Path

import pytest
from filelock import FileLock

from forward_models import ForwardModelError, IndexedDataset
from forward_models.data.writer import DatasetWriter
from forward_models.go.games import fingerprint, read_games
from forward_models.records import reading
from framework.config.experience import SAMPLE
from framework.tasks.go.options import SAMPLE_DIR
from tests.go_reference import index_go, random_game, to_sgf
from tests.killable import limit_files, moyo


def write_games(folder, seeds):
    Path(folder, "deep").mkdir(parents=True)
    for seed in seeds:
        Path(folder, "deep", f"{seed}.SGF").write_text(to_sgf(9, *random_game(seed, 9, 12), header=f"PB[{seed}]"))


def index(*sources, name="d", **more):
    return index_go(sources, name, "out", size=9, test_fraction=0.4, **more)


def players(name):
    return {record["black"] for record in IndexedDataset([name], "out")}


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_reads_like_its_folder(kind):
    write_games("games", range(8))
    Path("games/deep/._0.SGF").write_bytes(b"\0\5\26\7")
    Path("games/one.sgf.gz").write_bytes(gzip.compress(b"(;SZ[9];B[aa])"))
    report, packed = index("games"), index(shutil.make_archive("games", kind, ".", "games"), name="packed")
    assert (report.games, report.moves, report.skipped) == (packed.games, packed.moves, packed.skipped) == (9, 97, {})
    assert players("d_test") == players("packed_test")


def test_games_are_added_and_the_old_ones_keep_their_side():
    write_games("few", range(20))
    write_games("more", range(10, 60))
    index("few")
    train, test = players("d_train"), players("d_test")
    report = index("more")
    assert (report.games, report.moves, report.added, report.duplicates) == (60, 720, 40, 10)
    assert train < players("d_train")
    assert set() < test < players("d_test")


def test_the_eight_images_of_a_game_are_one_game():
    setup, moves = {(0, 1): "B", (5, 2): "B"}, [("W", (3, 7)), ("B", None), ("W", (8, 6))]
    text = ""
    for _ in range(2):
        for turn in [lambda p: (p[1], 8 - p[0])] * 3 + [lambda p: p[::-1]]:
            text += to_sgf(9, setup, moves)
            setup, moves = {turn(p): c for p, c in setup.items()}, [(c, p and turn(p)) for c, p in moves]
    Path("g.sgf").write_text(text)
    report = index("g.sgf")
    assert (report.games, report.duplicates, report.moves) == (1, 7, 3)


def test_the_split_never_changes():
    (game,) = read_games("g.sgf", b"(;AB[dd];W[pq];B[];W[cp])", 19)
    assert fingerprint(game, 19).hex() == "8ef679572c1d1e04def9cad8874660ff"


def test_bad_games_are_counted_and_listed_with_their_files():
    write_games("games", range(3))
    Path("games/=mixed.sgf").write_text("(;SZ[9];B[aa])(;SZ[9];B[bb];W[bb])(;SZ[9]PB[x])")
    Path("games/cut.zip").write_bytes(b"PK")
    assert (report := index("games")).games == 4
    assert report.skipped == {"move on an occupied point": 1, "no moves": 1, "damaged or unreadable file": 1}
    assert [list(json.loads(line).values()) for line in Path("out/d_skipped.jsonl").read_text().splitlines()] == [
        ["games/=mixed.sgf", 2, "move on an occupied point", "move 2"],
        ["games/=mixed.sgf", 3, "no moves", ""],
        ["games/cut.zip", None, "damaged or unreadable file", "File is not a zip file"],
    ]


def test_adding_keeps_the_data_sets_board_and_split():
    write_games("games", range(3))
    index("games")
    assert index_go(["games"], "d", "out").duplicates == 3
    for change in ({"size": 13}, {"test_fraction": 0.1}):
        with pytest.raises(ForwardModelError, match="--replace"):
            index_go(["games"], "d", "out", **change)
    assert index_go(["games"], "d", "out", size=9, test_fraction=1, replace=True).test == 3
    with FileLock("out/.d.lock"), pytest.raises(ForwardModelError, match="another `moyo index`"):
        index("games")


def test_processes_give_the_same_data_set(monkeypatch):
    write_games("games", range(40))
    Path("games/deep/25.SGF").write_text("".join(to_sgf(9, *random_game(seed, 9, 12)) for seed in range(99, 120)))
    monkeypatch.setattr(reading, "JOB_FILES", 2)
    monkeypatch.setattr(reading, "LARGE_BYTES", 1000)
    assert index("games") == index("games", name="many", processes=2)
    assert (
        IndexedDataset(["d_train", "d_test"], "out").digest == IndexedDataset(["many_train", "many_test"], "out").digest
    )


def die_in(method, nth):
    calls, real = itertools.count(1), getattr(DatasetWriter, method)

    def fatal(*arguments):
        real(*arguments)
        if next(calls) == nth:
            os.kill(os.getpid(), signal.SIGKILL)

    setattr(DatasetWriter, method, fatal)


@pytest.mark.parametrize(("method", "nth"), [("extend", 1), ("finish", 1), ("finish", 2)])
def test_a_killed_import_leaves_the_old_data_set_whole(method, nth):
    write_games("few", range(10))
    write_games("more", range(10, 30))
    index("few")
    before = [path.read_bytes() for path in sorted(Path("out").glob("*.h5"))]
    assert (
        moyo("index", "more", "--datasource", "d", "--dataset_dir", "out", prepare=partial(die_in, method, nth))[0] < 0
    )
    assert [path.read_bytes() for path in sorted(Path("out").glob("*.h5"))] == before
    assert index("more").games == 30
    assert {path.name for path in Path("out").iterdir()} <= {"d_train.h5", "d_test.h5", ".d.lock"}


def test_a_full_disk_is_named():
    write_games("games", range(10))
    status, output = moyo(
        "index", "games", "--datasource", "d", "--board_size", 9, prepare=partial(limit_files, 50_000)
    )
    assert (status, output.count("\n"), "cannot write the data set" in output) == (1, 1, True)
    assert not list(Path("dataset").glob("*h5*"))


def test_no_usable_game_is_an_error_that_says_why():
    Path("g.sgf").write_text("(;SZ[13];B[aa])")
    with pytest.raises(ForwardModelError, match=r"another board size \(first: g.sgf: 13\)"):
        index("g.sgf")
    with pytest.raises(ForwardModelError, match="no such file or folder: absent"):
        index("absent")


def test_the_shipped_sample():
    sample = IndexedDataset([f"{SAMPLE}_train", f"{SAMPLE}_test"], SAMPLE_DIR)
    assert len(sample) == 585
    assert "Takemiya Masaki" in sample.column("white", 0, 585)
    assert sum(path.stat().st_size for path in Path(SAMPLE_DIR).iterdir()) < 300_000


def test_a_failed_import_keeps_the_list_of_skipped_games():
    write_games("games", range(8))
    Path("games/old.sgf").write_text("(;SZ[9];B[aa]")
    index("games")
    before = {path.name: path.read_bytes() for path in Path("out").iterdir()}
    Path("new.sgf").touch()
    with pytest.raises(ForwardModelError, match="empty file"):
        index("new.sgf", replace=True)
    assert {path.name: path.read_bytes() for path in Path("out").iterdir()} == before

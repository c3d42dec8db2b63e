import gzip
import shutil
from pathlib import Path

import pytest

from forward_models import ForwardModelError, IndexedDataset
from forward_models.go.games import fingerprint, read_games
from forward_models.go.index import index_games
from framework.tasks.go_options import SAMPLE, SAMPLE_DIR
from tests.go_reference import random_game, to_sgf


def write_games(folder, seeds):
    Path(folder, "deep").mkdir(parents=True)
    for seed in seeds:
        Path(folder, "deep", f"{seed}.SGF").write_text(to_sgf(9, *random_game(seed, 9, 12), header=f"PB[{seed}]"))


def index(*sources, name="d"):
    return index_games(sources, name, "out", size=9, test_fraction=0.4)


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


def test_a_game_keeps_its_side_when_more_are_added():
    write_games("few", range(20))
    write_games("more", range(10, 60))
    index("few")
    train, test = players("d_train"), players("d_test")
    report = index("more", "few")
    assert (report.games, report.duplicates) == (60, 10)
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


@pytest.mark.parametrize("kind", ["zip", "gztar", "xztar"])
def test_a_damaged_archive_is_named_and_the_old_data_set_stays(kind):
    write_games("games", range(30))
    index("games")
    before = {path.name: path.read_bytes() for path in Path("out").iterdir()}
    archive = Path(shutil.make_archive("cut", kind, "games"))
    archive.write_bytes(archive.read_bytes()[:-40])
    with pytest.raises(ForwardModelError, match=archive.name):
        index("games", archive)
    assert {path.name: path.read_bytes() for path in Path("out").iterdir()} == before


def test_no_usable_game_is_an_error_that_says_why():
    Path("g.sgf").write_text("(;SZ[13];B[aa])")
    with pytest.raises(ForwardModelError, match=r"another board size \(first: g.sgf\)"):
        index("g.sgf")
    with pytest.raises(ForwardModelError, match="no such file or folder: absent"):
        index("absent")


def test_the_shipped_sample():
    sample = IndexedDataset([f"{SAMPLE}_train", f"{SAMPLE}_test"], SAMPLE_DIR)
    assert len(sample) == 585
    assert "Takemiya Masaki" in sample.column("white", 0, 585)
    assert sum(path.stat().st_size for path in Path(SAMPLE_DIR).iterdir()) < 300_000

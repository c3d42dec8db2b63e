import gzip
import io
import os
import random
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

from forward_models.data import sources
from forward_models.data.sources import DAMAGED, TOO_LARGE, list_files, read_file

FILES = {f"{number:02}.sgf": random.Random(number).randbytes(20_000) for number in range(20)}


def archive(kind):
    Path("games").mkdir()
    for name, data in FILES.items():
        Path("games", name).write_bytes(data)
    return Path(shutil.make_archive("packed", kind, "games"))


def read(path):
    """The files that came out, which must be unchanged, and the problems."""
    entries = list(read_file(path))
    whole = {Path(entry.name).name: entry.data for entry in entries if not entry.problem}
    assert whole.items() <= FILES.items()
    return len(whole), [entry.problem for entry in entries if entry.problem]


@pytest.mark.parametrize("kind", ["tar", "gztar", "xztar"])
def test_a_cut_archive_gives_what_came_before_the_cut(kind):
    path = archive(kind)
    path.write_bytes(path.read_bytes()[:210_000])
    count, problems = read(path)
    assert 5 <= count <= 10
    assert set(problems) == {DAMAGED}


def test_a_tar_cut_between_two_files_is_reported():
    path = archive("tar")
    with tarfile.open(path) as tar:
        path.write_bytes(path.read_bytes()[: tar.getmember("./03.sgf").offset])
    assert read(path) == (3, [DAMAGED])


@pytest.mark.parametrize(("kind", "kept"), [("zip", 19), ("gztar", 0), ("bztar", 0), ("xztar", 0)])
def test_a_flipped_bit_never_gives_a_changed_file(kind, kept):
    path = archive(kind)
    data = bytearray(path.read_bytes())
    data[210_000] ^= 1
    path.write_bytes(data)
    assert read(path) == (kept, [DAMAGED])


def test_limits(monkeypatch):
    monkeypatch.setattr(sources, "MAX_FILE_BYTES", 19_999)
    assert read(archive("zip")) == (0, [TOO_LARGE] * 20)
    Path("big.sgf.gz").write_bytes(gzip.compress(FILES["00.sgf"]))
    assert read(Path("big.sgf.gz")) == (0, [TOO_LARGE])
    data = b""
    for _ in range(sources.MAX_ARCHIVE_DEPTH + 1):
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as nest:
            nest.writestr("in.ZIP", data)
        data = buffer.getvalue()
    Path("nest.zip").write_bytes(data)
    assert read(Path("nest.zip")) == (0, ["archives nested too deeply"])


def test_links_are_followed_but_not_in_circles():
    Path("games").mkdir()
    Path("elsewhere").mkdir()
    Path("elsewhere/a.sgf").touch()
    for name, target in {"more": "../elsewhere", "up": ".", "gone.sgf": "nothing"}.items():
        Path("games", name).symlink_to(target)
    os.mkfifo("games/pipe")
    found = [(entry.name, entry.problem) for path in list_files(["games"]) for entry in read_file(path)]
    assert found == [("games/gone.sgf", DAMAGED), ("games/more/a.sgf", None)]


@pytest.mark.parametrize("kind", ["tar", "gztar"])
def test_joined_tars_are_all_read(kind):
    path = archive(kind)
    path.write_bytes(path.read_bytes() * 2)
    assert [entry.problem for entry in read_file(path)] == [None] * 40


def test_a_tar_that_ends_in_zeros_is_reported():
    path = archive("tar")
    with tarfile.open(path) as tar:
        path.write_bytes(path.read_bytes()[: tar.getmember("./03.sgf").offset] + bytes(300_000))
    assert read(path) == (3, [DAMAGED])

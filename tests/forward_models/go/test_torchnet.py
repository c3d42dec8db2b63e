import struct
from pathlib import Path

import numpy as np
import pytest

from forward_models import ForwardModelError, IndexedDataset
from forward_models.go import torchnet
from tests.go_reference import index_go, random_game, to_sgf


def serialize(content, kind):
    """{table = {content = TENSOR, filename = "g.sgf"}}, the tensor being a view into a longer storage."""

    def text(data):
        return struct.pack("<i", len(data)) + data

    def string(data):
        return struct.pack("<i", 2) + text(data)

    def torch_object(number, name):
        return struct.pack("<ii", 4, number) + text(b"V 1") + text(f"torch.{kind}{name}".encode())

    storage = torch_object(4, "Storage") + struct.pack("<q", len(content) + 3) + b"xx" + content + b"x"
    tensor = torch_object(3, "Tensor") + struct.pack("<iqqq", 1, len(content), 1, 3) + storage
    inner = struct.pack("<iii", 3, 2, 2) + string(b"content") + tensor + string(b"filename") + string(b"g.sgf")
    return struct.pack("<iii", 3, 1, 1) + string(b"table") + inner


def write_pair(name, seeds, kind="Byte"):
    games = [to_sgf(9, *random_game(seed, 9, 12), header=f"PB[{seed}]").encode() for seed in seeds]
    sizes, count = [len(serialize(game, kind)) for game in games], len(games)
    words = [0x584449544E54, 1, 8, 1, count, count, *range(count + 1), *np.cumsum([0, *sizes]), *sizes]
    Path(f"{name}.idx").write_bytes(np.array(words, "<i8").tobytes())
    Path(f"{name}.bin").write_bytes(b"".join(serialize(game, kind) for game in games))


@pytest.mark.parametrize("sources", [["."], ["kgs_train.bin", "kgs_test.idx", "kgs_test.bin"]])
def test_a_pair_keeps_its_side(sources):
    write_pair("kgs_train", range(10))
    write_pair("kgs_test", range(10, 20), "Char")
    report = index_go(sources, "d", "out", size=9)
    assert (report.games, report.duplicates, report.skipped) == (20, 0, {})
    assert IndexedDataset(["d_test"], "out").column("black", 0, 99) == [str(seed) for seed in range(10, 20)]


def test_damage_is_reported():
    write_pair("games", range(5))
    Path("games.bin").write_bytes(Path("games.bin").read_bytes()[:-60])
    report = index_go(["games.idx"], "d", "out", size=9)
    assert (report.games, report.skipped) == (4, {"damaged or unreadable file": 1})
    Path("games.bin").unlink()
    with pytest.raises(ForwardModelError, match=r"No such file.*games.bin"):
        index_go(["games.idx"], "d", "out")
    Path("games.idx").write_bytes(Path("games.idx").read_bytes()[:-8])
    with pytest.raises(ForwardModelError, match="does not match its header"):
        index_go(["games.idx"], "d", "out")


def test_no_changed_byte_makes_the_reader_raise():
    whole = serialize(b"(;B[aa])", "Byte")
    assert torchnet._entry("x", whole, None)[:2] == ("x/g.sgf", b"(;B[aa])")
    for place in range(len(whole)):
        for value in (0, 3, 0x7F, 0xFF):
            entry = torchnet._entry("x", whole[:place] + bytes([value]) + whole[place + 1 :], None)
            assert entry.problem or len(entry.data) <= 11

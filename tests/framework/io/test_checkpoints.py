from collections import Counter, defaultdict, deque, namedtuple
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from framework import UsageError
from framework.io import checkpoints


def test_values_keep_their_types():
    plain = {
        1: (2.5, None),
        "dict": [{"tensor": "x"}],
        (3, 4): {5},
        "c": Counter("aab"),
        "d": deque([1], 3),
        "i": -np.inf,
        "n": [np.float32(0.1), np.int8(3), np.float64("inf")],
        "lists": defaultdict(list, a=[1]),
    }
    strided = torch.rand(2, 3, 4, 4).to(memory_format=torch.channels_last)
    array = np.arange(6, dtype=np.uint8)[::-2]
    checkpoints.save(Path("c"), {"plain": plain, "arrays": {1: strided, "1": strided[0], "n": array}})
    found = checkpoints.load("c", "plain", "arrays")
    assert repr(found["plain"]) == repr(plain)
    assert torch.equal(found["arrays"][1], strided)
    assert torch.equal(found["arrays"]["1"], strided[0])
    assert repr(found["arrays"]["n"]) == repr(array)


def test_a_failed_save_keeps_the_old_file(monkeypatch):
    checkpoints.save(Path("c"), {"x": 1})

    def full_disk(tensors, path, metadata):
        Path(path).write_bytes(b"half")
        raise OSError("no space left")

    monkeypatch.setattr(safetensors.torch, "save_file", full_disk)
    with pytest.raises(OSError, match="no space"):
        checkpoints.save(Path("c"), {"x": 2})
    assert checkpoints.load("c", "x") == {"x": 1}
    assert list(Path().iterdir()) == [Path("c")]


def test_files_that_cannot_be_read():
    checkpoints.save(Path("whole"), {"x": torch.ones(9)})
    Path("cut").write_bytes(Path("whole").read_bytes()[:-4])
    Path("zeroed").write_bytes(Path("cut").read_bytes() + bytes(4))
    safetensors.torch.save_file({"x": torch.ones(1)}, "foreign")
    safetensors.torch.save_file({}, "future", {"format": checkpoints.FORMAT, "version": "99"})
    for name, cause in {
        "cut": "damaged",
        "zeroed": "checksum",
        "foreign": "not a Moyo",
        "future": "upgrade",
        "none": "no checkpoint",
    }.items():
        with pytest.raises(UsageError, match=cause):
            checkpoints.load(name, "x")


def test_one_array_saved_twice():
    array = np.arange(3)
    checkpoints.save(Path("c"), {"x": [array, array, array[1:]]})
    assert [part.tolist() for part in checkpoints.load("c", "x")["x"]] == [[0, 1, 2], [0, 1, 2], [1, 2]]


@pytest.mark.parametrize("value", [defaultdict(lambda: 1), namedtuple("Pair", "a b")(1, 2), object()])
def test_what_would_not_come_back_the_same_is_refused(value):
    with pytest.raises(UsageError, match=r"cannot save .* at x/y"):
        checkpoints.save(Path("c"), {"x": {"y": value}})

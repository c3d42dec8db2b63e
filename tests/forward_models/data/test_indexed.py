import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from forward_models import ForwardModelError, IndexedDataset
from forward_models.data import writer
from forward_models.data.records import FMRecords


def test_records_come_back_as_written_across_files_and_flushes(monkeypatch):
    monkeypatch.setattr(writer, "BUFFER_BYTES", 100)
    records = [{"s": np.full((n % 3, 2), n, np.float32), "a": n, "note": "碁\0=" * n} for n in range(12)]
    IndexedDataset.write("one", records[:5], "d")
    IndexedDataset.write("two", iter(records[5:]), "d")
    dataset = IndexedDataset(fields=["one", "two"], path="d")
    np.testing.assert_equal(list(dataset), records)
    assert dataset[-1]["s"].dtype == np.float32
    assert dataset.column("a", 3, 7) == [3, 4, 5, 6]
    with pytest.raises(IndexError):
        dataset[12]


@pytest.mark.parametrize("second", [{"b": 1}, {"a": 1.5}, {"a": "x"}, {"a": [1]}, {"a": None}])
def test_a_record_that_does_not_fit_is_named_and_nothing_is_replaced(second):
    IndexedDataset.write("d", [{"a": 7}], ".")
    with pytest.raises(ForwardModelError, match="record 1"):
        IndexedDataset.write("d", [{"a": 1}, second], ".")
    assert list(IndexedDataset(["d"], ".")) == [{"a": 7}]
    assert [path.name for path in Path().iterdir()] == ["d.h5"]


def test_files_that_cannot_be_read():
    path = IndexedDataset.write("d", [{"a": np.full(50, 0x41, np.uint8)}], ".")
    Path("flipped.h5").write_bytes(path.read_bytes().replace(b"A" * 50, b"A" * 49 + b"B"))
    Path("text.h5").write_text("hello")
    h5py.File("foreign.h5", "w").close()
    with h5py.File(path, "a") as file:
        file.attrs["version"] = 99
    causes = {"absent": "moyo index", "flipped": "damaged", "text": "not HDF5", "foreign": "not a Moyo", "d": "upgrade"}
    for name, cause in causes.items():
        with pytest.raises(ForwardModelError, match=cause):
            IndexedDataset([name], ".")[0]


def test_a_pass_over_a_users_records_shows_each_once():
    IndexedDataset.write("d", ({"s": [n, -n], "a": n} for n in range(200)), ".")
    model = FMRecords(IndexedDataset(["d"], "."), width=2)
    batch = model.read(model.plan(0, 0, 200))
    assert sorted(batch["a"]) == list(range(200)) != batch["a"].tolist()
    assert np.array_equal(batch["s"][:, 1], -batch["a"])


RECORD = st.fixed_dictionaries(
    {
        "table": arrays.arrays(np.float32, st.tuples(st.integers(0, 4), st.just(2))),
        "number": st.integers(-(2**63), 2**63 - 1),
        "text": st.text(st.characters()),
    }
)


@given(st.lists(RECORD, max_size=4), st.lists(RECORD, max_size=4))
def test_any_records_survive_the_round_trip_at_once_or_in_two_parts(first, more):
    with tempfile.TemporaryDirectory() as folder:
        IndexedDataset.write("whole", first + more, folder)
        IndexedDataset.write("parts", first, folder)
        with writer.DatasetWriter("parts", folder, {}, extend=True) as extending:
            for record in more:
                extending.append(record)
        whole, parts = IndexedDataset("whole", folder), IndexedDataset("parts", folder)
        np.testing.assert_equal([list(whole), list(parts)], [first + more] * 2)
        assert whole.digest == parts.digest


def test_offsets_beyond_32_bits():
    with h5py.File(IndexedDataset.write("d", [{"x": [1]}], "."), "r+") as file:
        file["x/data"].resize(2**32 + 5, axis=0)  # chunks that are never written take no room
        file["x/ends"][0] = 2**32 + 5
    with writer.DatasetWriter("d", ".", {}, extend=True) as extending:
        extending.append({"x": [7, 8]})
    assert IndexedDataset("d", ".")[1]["x"].tolist() == [7, 8]

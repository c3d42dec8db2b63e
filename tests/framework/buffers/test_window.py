import numpy as np
import pytest

from framework.buffers import window
from framework.buffers.window import Window


def filled(capacity, *counts):
    made = Window(capacity, {"value": np.zeros(1)})
    for count in counts:
        made.add({"value": made.written + np.arange(count)})
    return made


def held(made):
    return set(made.sample(2000, np.random.default_rng(0))["value"].tolist())


@pytest.mark.parametrize(
    ("capacity", "counts", "first"), [(50, [3], 0), (50, [8, 12], 10), (50, [30, 50], 60), (7, [5, 5, 20], 23)]
)
def test_it_holds_the_latest_quarter_within_its_bounds_and_is_saved_whole(capacity, counts, first, monkeypatch):
    monkeypatch.setattr(window, "SMALLEST", 10)
    made, loaded = filled(capacity, *counts), filled(capacity)
    loaded.load_state_dict(made.state_dict())
    assert held(made) == held(loaded) == set(range(first, sum(counts)))


def test_other_ranks_share_out_the_same_positions(monkeypatch):
    monkeypatch.setattr(window, "SMALLEST", 10)
    shares, parts = [filled(50, 40).state_dict(), filled(50, 80).state_dict()], [filled(50) for _ in range(2)]
    for rank, part in enumerate(parts):
        part.load_shares(shares, rank, 2)
    assert held(parts[0]) | held(parts[1]) == {*range(30, 40), *range(60, 80)}

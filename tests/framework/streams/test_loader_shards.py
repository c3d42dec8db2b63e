import json

import pytest

from tests.helpers import ROOT, python
from tests.toy_data import S

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    for ranks in (1, 2):
        done = python(ROOT / "tests/framework/streams/loaders_script.py", ranks, cwd=folder, timeout=300)
        assert done.returncode == 0, done.stderr
    return [json.loads((folder / f"{name}.json").read_text()) for name in ("1-0", "2-0", "2-1")]


@pytest.mark.parametrize(
    "kind", ["shuffled", "plain", "shuffled in a worker", "workers", "iterable", "batched", "one batch", "distributed"]
)
def test_two_ranks_give_the_weights_and_test_metrics_of_one(results, kind):
    (metrics, weights), *ranks = (found[kind] for found in results)
    assert metrics["rows"] == 53
    assert ranks == [[pytest.approx(metrics, abs=1e-5), pytest.approx(weights, abs=1e-5)]] * 2


def test_the_ranks_share_one_shuffle(results):
    assert sorted(results[1]["seen"] + results[2]["seen"]) == sorted(S[:, 0].tolist())
    assert [found["train"] for found in results] == [53] * 3


def test_two_ranks_resume_to_the_same_bits(results):
    assert all(found["resumes"] for found in results)


def test_a_data_set_that_shards_itself_is_refused(results):
    assert "do not shard it" in results[1]["sharded"]

import re

import pytest

from tests.helpers import ROOT, python


@pytest.mark.slow
def test_the_gpu_benchmark_runs_small_on_the_cpu(games_dir):
    small = "go chess --go toy --chess chess --device cpu --seconds 1 --steps 4"
    done = python(ROOT / "benchmarks/gpu.py", *small.split(), "--dataset_dir", games_dir)
    assert done.returncode == 0, done.stderr
    assert len(re.findall(r"^[\d,]+ samples/s, which is \d+% of", done.stdout, re.M)) == 2
    assert re.search(r"^\| \d+ \| [\d,]+ \| [\d.]+% \|$", done.stdout, re.M)

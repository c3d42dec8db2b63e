import re

import pytest

from tests.helpers import ROOT, python


@pytest.mark.slow
def test_the_gpu_benchmark_runs_small_on_the_cpu(games_dir):
    small = "--model_name resnet-1x8 --batchsize 8 --no-compile --nthread 1 --device cpu --datasource toy"
    own = "--no_tests --seconds 1 --steps 2 --peak_tflops 0.001"
    done = python(ROOT / "benchmarks/gpu.py", *small.split(), *own.split(), "--dataset_dir", games_dir)
    assert done.returncode == 0, done.stderr
    assert re.findall(r"^\| `(.*)` \| [\d,]+ \| [\d,]+ \| .*% \|$", done.stdout, re.M) == ["darkforest", "go-gpu"]
    assert re.search(r"^\| \d+ \| [\d,]+ \| [\d.]+% \|$", done.stdout, re.M)

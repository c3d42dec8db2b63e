import numpy as np
import pytest
import torch

import framework as rl
from framework.cli import main
from framework.devices import choose_device, stage, upload
from tests.helpers import lines

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_arrays_of_any_layout_become_tensors():
    cpu = torch.device("cpu")
    batch = upload(stage({"s": {"x": np.arange(3.0)[::-1]}, "name": ["a", "b"]}, cpu), cpu)
    assert (batch["s"]["x"].tolist(), batch["s"]["x"].dtype, batch["name"]) == ([2, 1, 0], torch.float32, ["a", "b"])


@pytest.mark.parametrize("name", ["gpu", "cuda:99"])
def test_a_missing_device_is_refused(name):
    with pytest.raises(rl.UsageError, match=name):
        choose_device(name)


@needs_gpu
def test_copies_are_pinned_and_arrive_whole():
    device, sums = choose_device("auto"), []
    for number in range(50):
        staged = stage({"s": np.full((512, 1024), number, np.float32)}, device)
        assert staged["s"].is_pinned()
        sums.append(upload(staged, device)["s"].mean())
    assert torch.stack(sums).tolist() == list(range(50))


@needs_gpu
def test_a_gpu_run_resumes_and_opens_on_the_cpu(go_flags):
    assert main(["train", *go_flags, "--device", "cuda", "--out", "run"]) == 0
    assert main(["train", "--resume", "--out", "run", "--maxepoch", "3"]) == 0
    assert len(lines("run")) == 3
    assert rl.load_agent("run", device="cpu").predict(np.zeros((16, 7, 7))) in range(50)

import numpy as np
import pytest
import torch

import framework as rl
from forward_models import IndexedDataset
from forward_models.go import FMGo
from framework.cli import main
from framework.comm.devices import choose_device
from framework.io.tensors import pinned, upload
from framework.streams import records
from framework.tasks import jobs
from framework.tasks.go.records import GoRecords
from tests.helpers import lines


def test_arrays_of_any_layout_become_tensors():
    cpu = torch.device("cpu")
    batch = upload({"s": {"x": np.arange(3.0)[::-1]}, "name": ["a", "b"]}, cpu)
    assert (batch["s"]["x"].tolist(), batch["s"]["x"].dtype, batch["name"]) == ([2, 1, 0], torch.float32, ["a", "b"])


@pytest.mark.parametrize("name", ["gpu", "cuda:99"])
def test_a_missing_device_is_refused(name):
    with pytest.raises(rl.UsageError, match=name):
        choose_device(name)


@pytest.mark.gpu
def test_copies_are_pinned_and_arrive_whole():
    device, sums = choose_device("auto"), []
    assert pinned({"s": torch.ones(1).expand(3)}, device)["s"].tolist() == [1, 1, 1]
    for number in range(50):
        staged = pinned({"s": np.full((512, 1024), number, np.float32)}, device)
        assert staged["s"].is_pinned()
        sums.append(upload(staged, device)["s"].mean())
    assert torch.stack(sums).tolist() == list(range(50))


@pytest.mark.gpu
@pytest.mark.parametrize("more", ["", "--optimizer muon --cuda_graphs", "--no-bfloat16 --no-channels_last --compile"])
def test_a_gpu_run_resumes_and_opens_on_the_cpu(go_flags, more):
    assert main(["train", *go_flags, *more.split(), "--device", "cuda", "--out", "run"]) == 0
    assert main(["train", "--resume", "--out", "run", "--maxepoch", "3"]) == 0
    assert len(lines("run")) == 3
    assert rl.load_agent("run", device="cpu").predict(np.zeros((16, 7, 7))) in range(50)


@pytest.mark.gpu
def test_a_step_never_waits_for_the_gpu(go_flags):
    def watch(state):
        torch.cuda.set_sync_debug_mode("error" if 1 <= state.t < 4 else "default")

    opt = rl.parse_options([*go_flags, "--device", "cuda", "--optimizer", "muon", "--max_grad_norm", "1"])
    try:
        assert jobs.train(opt, {"onUpdate": watch}).step == 8
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize(("nthread", "more"), [(0, []), (2, []), (2, ["--with_ownership", "--all_ranks"])])
def test_compact_positions_are_widened_to_the_same_planes(go_flags, monkeypatch, nthread, more):
    def planes_seen(*devices):
        monkeypatch.setattr(records, "COMPACT_ON", devices)
        seen = []
        opt = rl.parse_options([*go_flags, "--feature_type", "tactical", "--userank", *more], nthread=nthread)
        jobs.train(opt, {"forward_model_batch_postprocess": lambda sample: seen.append(dict(sample))})
        return seen

    plain = planes_seen()
    monkeypatch.setattr(FMGo, "read", lambda self, plan: pytest.fail("the wide planes were made"))
    torch.testing.assert_close(planes_seen("cpu"), plain, atol=1e-8, rtol=0, equal_nan=True)


def test_a_subclass_that_changes_read_is_not_passed_over(go_flags, monkeypatch):
    class Own(FMGo):
        def read(self, plan):
            return (sample := super().read(plan)) | {"own": sample["ply"]}

    monkeypatch.setattr(records, "COMPACT_ON", ("cpu",))
    opt = rl.parse_options(go_flags)
    table = {
        "forward_model_generator": lambda _, part: Own(IndexedDataset([f"toy_{part}"], opt.dataset_dir), part, opt)
    }
    assert "own" in rl.run_rl(GoRecords().new_agent(opt), table).sample

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import framework as rl
from framework.cli import main
from framework.comm.group import Group
from framework.comm.transport import decode, encode
from framework.io import checkpoints
from tests.framework.comm import ranks_script
from tests.helpers import lines, python, run_signs
from tests.toy_envs import SYNCHRONOUS_RULES


class Job:
    def __init__(self, folder, size):
        self.folder = folder = folder / "work"
        folder.mkdir()
        self.done = python(ranks_script.__file__, size, cwd=folder.parent)
        assert self.done.returncode == 0, self.done.stderr
        self.ranks = [json.loads((folder / f"rank-{rank}.json").read_text()) for rank in range(size)]

    def each(self, name):
        return [seen[name] for seen in self.ranks]

    def agreed(self, name):
        first, *others = self.each(name)
        assert others == [first] * len(others)
        return first


@pytest.fixture(scope="module", params=[2, pytest.param(3, marks=pytest.mark.slow)])
def job(request, tmp_path_factory):
    return Job(tmp_path_factory.mktemp("job"), request.param)


def assert_close(folder, state):
    theirs = checkpoints.load(folder / "last.safetensors", "models")["models"]["policy"]["weights"]
    torch.testing.assert_close(theirs, dict(state.agent.bundle.models["policy"].state_dict()), atol=1e-5, rtol=0)
    for ours, other in zip(lines(state.out), lines(folder), strict=True):
        for name in ("step", "samples", "train", "test"):
            assert other[name] == pytest.approx(ours[name], abs=1e-4)


@pytest.mark.long
def test_several_processes_match_one_after_50_updates(job):
    assert job.agreed("supervised")["step"] == 50
    assert_close(job.folder / "supervised", ranks_script.supervised())


def test_gradients_in_many_buckets_give_the_same_result_and_leave_early(job):
    assert job.agreed("buckets")["step"] == 50
    assert_close(job.folder / "buckets", ranks_script.supervised())
    assert job.agreed("sent early") >= 2


def test_compiled_ranks_learn_as_eager_ones_do(job):
    assert job.agreed("compiled")["errs"] == pytest.approx(job.agreed("eager")["errs"])
    assert "eagerly" not in job.done.stdout


def test_rank_0_alone_prints_and_all_listen_on_loopback(job):
    assert job.done.stdout.count("epoch 5/5") == 2  # with one bucket, and with many
    assert len(list((job.folder / "supervised").glob("events.*"))) == 1
    assert job.agreed("listening") == ["127.0.0.1"]


def test_a_signal_to_one_rank_saves_all_and_records_resume_in_one_process(job):
    assert job.agreed("cut").startswith("Interrupted: interrupted and saved")
    assert checkpoints.load(job.folder / "cut/last.safetensors", "training")["training"]["state"]["step"] == 3
    shutil.copytree(job.folder / "cut", "cut")
    assert_close(job.folder / "supervised", ranks_script.supervised(out="cut", resume=True))


def test_stopping_rates_and_the_clock_agree(job):
    assert job.agreed("stopped")["step"] == 13
    assert job.agreed("stopped")["lr"]["policy"] > 0.3
    assert job.agreed("printed")["samples"] == 90 + 4 * 18
    assert job.agreed("after async")["step"] > 0
    assert job.agreed("timed")["step"] > 0


def test_the_error_of_one_rank_reaches_the_others(job):
    first, second, *_ = job.each("failed")
    assert (first, second) == (f"RankFailed: rank 1 failed: {second}", "ZeroDivisionError: division by zero")
    assert all("--seed is 0 on rank 0, but 1 on rank 1" in error for error in job.each("unequal"))


@pytest.mark.parametrize("rule", SYNCHRONOUS_RULES)
def test_ranks_stay_equal_on_different_experience_and_resume_exactly(job, rule):
    assert job.agreed(rule)["step"] >= 3
    assert len(set(job.each(f"{rule} saw"))) == len(job.ranks)
    assert job.agreed(f"{rule} cut").startswith("Interrupted")
    assert job.agreed(f"{rule} resumed") == job.agreed(rule)


def test_buffers_and_caclas_queue_agree(job):
    assert job.agreed("normed")["step"] > 0
    assert job.agreed("actor queue")["counts"]["actor_iterations"] > 0


def test_scaling_is_that_of_all_ranks_experience(job):
    saved = checkpoints.load(job.folder / "ppo/last.safetensors", "models")
    assert saved["models"]["policy"]["scaling"]["count"] == job.agreed("ppo")["samples"]


def test_a_replay_memory_resumes_whole_in_one_process_or_is_refused(job):
    def rewards(folder):
        training = checkpoints.load(Path(folder, "last.safetensors"), "training")["training"]
        memories = [rank["stream"]["memory"] for rank in (training, *training["other_ranks"])]
        return {r for memory in memories for r in memory["columns"]["r"][memory["starts_transition"]]}

    shutil.copytree(job.folder / "sac", "sac")
    if len(job.ranks) == 3:  # the two environments became one for each rank
        with pytest.raises(rl.UsageError, match="resume with 3"):
            ranks_script.control("sac", out="sac", resume=True, total_steps=100)
        return
    ranks_script.control("sac", out="sac", resume=True, total_steps=100)
    assert len(rewards("sac") - rewards(job.folder / "sac")) == 4
    assert len(rewards("sac")) == 100


def test_priorities_stay_with_their_transitions_in_one_process(job):
    def priorities(folder):
        training = checkpoints.load(Path(folder, "last.safetensors"), "training")["training"]
        found = {}
        for rank in (training, *training["other_ranks"]):
            kept = (memory := rank["stream"]["memory"])["starts_transition"]
            found |= dict(zip(memory["columns"]["r"][kept], memory["notes"]["priority"][kept], strict=True))
        return found

    if len(job.ranks) == 3:
        pytest.skip("three processes have another number of environments than one")
    before = priorities(shutil.copytree(job.folder / "prioritized", "prioritized"))
    ranks_script.control("sac", out="prioritized", resume=True, total_steps=100)  # too few more steps for an update
    assert len(set(before.values())) > 10
    assert priorities("prioritized").items() > before.items()


@pytest.mark.parametrize("rule", ["impala", "a3c", "cacla"])
def test_workers_can_be_processes(job, rule):
    assert job.agreed(f"async {rule}")["samples"] >= 96
    assert "value" in job.agreed(f"async {rule}")["errs"]


def test_a_worker_process_can_fail_or_be_signalled(job):
    assert "failed: ZeroDivisionError" in job.each("async failed")[0]
    assert job.each("async cut")[0].startswith("Interrupted")
    assert job.agreed("async resumed")["samples"] >= 96


def test_the_tables_of_worker_processes_are_resumed(job):
    at_start, at_end = np.array(job.each("tally")[1:]).T - 1000  # what the first onStart set
    assert at_start.sum() == 96 // (8 * -(-2 // len(at_start)))  # a batch is 8 steps of a worker's environments
    assert at_end.sum() >= 2 * at_start.sum()


def test_a_launch_restores_the_environment_and_reports_a_late_failure():
    Path("late.py").write_text(
        "import atexit, os\n"
        "from tests.helpers import run_signs\n"
        "atexit.register(print, 'cleaned up')\n"
        "if 'RANK' not in os.environ: os.environ['GLOO_SOCKET_IFNAME'] = 'mine'\n"
        "if run_signs(nGPU=2).rank: os._exit(3)\n"
        "print(os.environ['GLOO_SOCKET_IFNAME'], 'NCCL_SOCKET_IFNAME' in os.environ)\n"
    )
    done = python("late.py")
    assert (done.returncode, done.stdout.splitlines()[-2:]) == (1, ["mine False", "cleaned up"])
    assert done.stderr == "moyo: error: rank 1 exited with 3 after the run had ended\n"


@pytest.mark.long
def test_a_rank_that_is_killed_ends_the_command(go_flags):
    Path("doomed.py").write_text(
        "import os, torch\n"
        "def model(opt):\n"
        "    made = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(16 * 49, 49))\n"
        "    made.register_forward_hook(lambda *_: os.kill(os.getpid(), 9) if 'RANK' in os.environ else None)\n"
        "    return made\n"
    )
    done = python("-m", "framework.run", *go_flags, "--model_name", "doomed:model", "--nGPU", 2)
    # Before it, Python 3.14 warns of the semaphores that the killed process held.
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "moyo: error: rank 1 was killed by SIGKILL")
    assert "Traceback" not in done.stderr
    assert done.stdout.count("job:") == 1


def test_what_cannot_be_launched_is_refused(go_flags, capsys, monkeypatch):
    assert main(["train", *go_flags, "--device", "auto", "--nGPU", "99"]) == 2
    assert "--nGPU 99, but this machine has" in capsys.readouterr().err
    assert main(["train", *go_flags, "--nGPU", "17"]) == 2
    assert "--batchsize 16 is the total" in capsys.readouterr().err
    assert not os.path.exists("runs")
    run_signs()
    with pytest.raises(rl.UsageError, match="would repeat its earlier run"):
        run_signs(nGPU=2)
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    with pytest.raises(rl.UsageError, match="put the code in a file"):
        run_signs(nGPU=2)


@pytest.mark.parametrize(("total", "size"), [(9, 2), (2, 3), (64, 5)])
def test_the_parts_of_a_batch_cover_it_once(total, size):
    assert [row for rank in range(size) for row in Group(rank, size).part(total)] == list(range(total))


def test_a_message_keeps_dtypes_and_shapes():
    tensors = [torch.ones(3, dtype=torch.bool), torch.tensor(1.5).bfloat16(), torch.ones(0, 2), torch.eye(3)[:1, 1]]
    tree = decode(encode({"tensors": tensors, 7: (np.arange(3.0), "é", None)}))
    torch.testing.assert_close(tree["tensors"], tensors)
    assert (tree[7][0].tolist(), *tree[7][1:]) == ([0, 1, 2], "é", None)

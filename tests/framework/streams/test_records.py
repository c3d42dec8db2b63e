import threading
import traceback

import pytest
import torch

import framework as rl
from framework.tasks.go.records import GoRecords
from tests.helpers import Signs, python, run_signs


def recorder(seen):
    return {"onSample": lambda state: seen.append({key: value.tolist() for key, value in state.sample.items()})}


def test_go_batches_depend_on_the_seed_and_not_the_threads(go_flags):
    def batches(*flags):
        seen = []
        agent = GoRecords().new_agent(rl.parse_options([*go_flags, "--num_forward_models", "2", *flags]))
        rl.run_rl(agent, [GoRecords().callbacks(agent), recorder(seen)], agent.opt)
        return seen

    inline = batches("--nthread", "0")
    assert inline == batches("--nthread", "1") == batches("--nthread", "8")
    assert inline != batches("--seed", "1")
    assert inline[4:7] == inline[11:]  # the two test passes


@pytest.mark.parametrize("models", [1, 3, 20])
def test_a_pool_of_plain_models_does_not_depend_on_the_threads(models):
    runs = [[], [], []]
    for seen, threads in zip(runs, (0, 1, 8), strict=True):
        run_signs(recorder(seen), nthread=threads, num_forward_models=models, epoch_size=80)
    assert runs[0] == runs[1] == runs[2]
    assert len({tuple(row) for batch in runs[0][:10] for row in batch["s"]}) == 80


def test_thread_init_runs_once_in_each_thread_that_reads():
    prepared, readers = [], set()

    class Watched(Signs):
        def forward(self, action):
            readers.add(threading.current_thread())
            return super().forward(action)

    run_signs({"thread_init": lambda: prepared.append(threading.current_thread())}, make=Watched, nthread=3)
    assert len(prepared) == len(set(prepared))
    assert set() < readers <= set(prepared) - {threading.main_thread()}


class Odd(BaseException):
    def __init__(self, two, arguments): ...


def explode(*_):
    raise Odd(1, 2)


class BadPlanner:
    plan = read = explode


class BadStep(Signs):
    forward = explode


@pytest.mark.parametrize("threads", [0, 4])
@pytest.mark.parametrize(("make", "table"), [(BadPlanner, {}), (BadStep, {}), (Signs, {"thread_init": explode})])
def test_a_workers_error_arrives_with_its_traceback(make, table, threads):
    before = set(threading.enumerate())
    with pytest.raises(Odd) as caught:
        run_signs(table, make=make, nthread=threads)
    assert traceback.extract_tb(caught.tb)[-1].name == "explode"
    assert set(threading.enumerate()) <= before


def test_workers_leave_the_callers_torch_threads_alone():
    torch.set_num_threads(2)
    seen = []
    try:
        run_signs({"onUpdate": lambda state: seen.append(torch.get_num_threads())}, nthread=2)
    finally:
        torch.set_num_threads(1)
    assert set(seen) == {2}


def test_exit_is_clean_while_workers_are_inside_torch():
    script = """
import torch
from tests.helpers import Signs, run_signs
class Busy(Signs):
    def forward(self, action):
        torch.ones(200, 200) @ torch.ones(200, 200)
        return super().forward(action)
run_signs({"onUpdate": lambda state: 1 / 0}, make=Busy, nthread=8)
"""
    done = python("-c", script, timeout=120)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "ZeroDivisionError: division by zero")

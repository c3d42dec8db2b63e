"""`moyo compare` and `moyo sweep`."""

import os
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pytest

import framework as rl
from framework.cli import main
from framework.config.flags import flags_of
from framework.config.run import COMMON
from framework.tasks.sweep.space import as_flags, distributions
from framework.updates import RULES, rules_named
from tests.helpers import as_json
from tests.planted_envs import Walk

SCRIPT = """
import torch
import framework as rl

opt = rl.parse_options(maxepoch=3, optimizer="sgd")
data = torch.utils.data.TensorDataset(x := torch.randn(256, 2), x.sum(1, keepdim=True))
agent = rl.Agent(rl.Bundle(torch.nn.Linear(2, 1), torch.nn.MSELoss()), opt)
rl.run_rl(agent, {"forward_model_generator": lambda *_: data})
"""


def test_runs_at_any_depth_are_grouped_and_ranked(capsys):
    sizes = {"total_steps": 64, "num_envs": 2, "episodes": 2, "quiet": True}
    best = {}
    for pay, seed in ((1, 0), (1, 1), (9, 0), (9, 1)):
        opt = rl.parse_options([], env=Walk, env_kwargs={"pay": pay}, seed=seed, out=f"all/{pay}/deep/{seed}", **sizes)
        best[pay, seed] = rl.train(opt).best
    found = as_json(capsys, "compare", "all", "all/1")
    assert found["differ_in"] == ["env_kwargs"]
    assert [(row["settings"]["env_kwargs"]["pay"], row["mean"]) for row in found["experiments"]] == [
        (pay, pytest.approx((best[pay, 0] + best[pay, 1]) / 2)) for pay in (9, 1)
    ]
    assert len(as_json(capsys, "plot", "all")["runs"]) == 4


@pytest.mark.parametrize("rule", [rule for name in RULES for rule in rules_named(name)])
def test_every_algorithm_has_a_space_whose_values_its_flags_take(rule):
    flags = flags_of([*COMMON, rule.options])
    assert distributions(rule.search_space, flags, ()).keys() == rule.search_space.keys()
    for name, values in rule.search_space.items():
        for value in values if isinstance(values, list) else (values["low"], values["high"]):
            assert flags[name].convert(str(value)) == value


def test_any_kind_of_value_reaches_its_flag():
    settings = {"hidden_sizes": [8, 4], "normalize_obs": False, "env_kwargs": {"g": -1}, "target_kl": None}
    opt = rl.parse_options(["--target_kl", "1", *as_flags(settings)], env="Pendulum-v1")
    assert {name: opt.to_dict()[name] for name in settings} == settings


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        ({"alpah": [1]}, "did you mean alpha"),
        ({"lr": 3}, "a list of values"),
        ({"alpha": {"low": 2, "high": 1}}, "range"),
    ],
)
def test_a_wrong_space_is_named(space, cause):
    with pytest.raises(rl.UsageError, match=cause):
        distributions(space, {"alpha": 0.1}, ())


@pytest.mark.long
def test_a_killed_sweep_of_a_script_goes_on_and_beats_a_bad_start(capsys):
    Path("fit.py").write_text(SCRIPT)
    words = ["sweep", "--script", "fit.py", "--alpha", "1e-6", "--space", '{"lr": {"low": 0.01, "high": 0.3}}']
    words += ["--trials", "3", "--final_seeds", "1", "--parallel", "2", "--out", "a?b"]
    root = {"PYTHONPATH": str(Path(rl.__file__).parents[1])}
    with subprocess.Popen([sys.executable, "-m", "framework", *words], env=os.environ | root) as process:
        while not Path("a?b/trials/2.log").exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal.SIGKILL)
    assert main(words) == 2 and "--resume" in capsys.readouterr().err
    found = as_json(capsys, *words, "--resume")
    assert (found["trials"], found["metric"]) == (3, "policy") and found["winner"][0] < found["given"][0] / 2
    scores = {row["settings"]["alpha"]: row["mean"] for row in as_json(capsys, "compare", "a?b/trials")["experiments"]}
    assert len(scores) == 3 and min(scores, key=scores.get) == tomllib.loads(Path(found["config"]).read_text())["alpha"]

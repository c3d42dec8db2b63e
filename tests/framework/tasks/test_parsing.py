import json
import sys
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import framework as rl
from tests.helpers import run_signs


def test_a_flag_beats_the_config_which_beats_keywords_and_the_recipe():
    Path("c.toml").write_bytes(b'\xef\xbb\xbfrecipe = "darkforest"\r\nlr = 0.5\r\nbatchsize = 32\r\n')
    opt = rl.parse_options(["--config", "c.toml", "--batchsize=64", "--no_userank"], alpha=0.7, nthread=1)
    assert (opt.batchsize, opt.alpha, opt.nthread, opt.nstep, opt.userank) == (64, 0.5, 1, 3, False)
    assert (opt.datasource, opt.dataset_dir, opt.intermediate_step) == ("kgs", "./dataset", 20)


def test_a_budget_replaces_the_recipes():
    opt = rl.parse_options(["--max-seconds", "5"], total_steps=9)
    assert (opt.maxepoch, opt.total_steps, opt.max_seconds) == (None, None, 5)


def test_a_scripts_own_flags():
    @dataclass
    class Mine:
        label: str
        where: Path = Path("a")
        widths: list[int] = field(default_factory=list)
        loud: bool = False

    opt = rl.parse_options(["--label", "007", "--widths", "3", "4", "--loud", "--where", "b"], extra=Mine)
    assert (opt.label, opt.widths, opt.loud, opt.where) == ("007", [3, 4], True, Path("b"))
    assert json.loads(json.dumps(opt.to_dict()))["where"] == "b"
    with pytest.raises(rl.UsageError, match="--label is required"):
        rl.parse_options([], extra=Mine)


def test_it_seeds_torch_and_ignores_a_notebooks_arguments(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["script", "--seed", "5"])
    assert rl.parse_options().seed == torch.initial_seed() == 5
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    assert rl.parse_options().seed == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--batchsze 3", "did you mean --batchsize"),
        ("--batchsize 0", "--batchsize '0': input should be greater than 0"),
        ("--alpha nan", "finite"),
        ("--userank false", "--no-NAME"),
        ("--recipe darkforrest", "did you mean darkforest"),
        ("--optim superviced", "did you mean supervised"),
        ("--optim supervised --sampling max", "cannot use --sampling max"),
        ("--config absent.toml", "absent.toml"),
        ("--dataset_dir elsewhere", "needs --datasource"),
        ("--resume", "need --out"),
        ("--skip_training --out nowhere", "holds no run"),
    ],
)
def test_mistakes(flags, message):
    with pytest.raises(rl.UsageError, match=message):
        rl.parse_options(flags.split())


def test_resume_keeps_the_runs_options():
    run_signs(out="run", alpha=0.25)
    opt = rl.parse_options(["--resume", "--out", "run", "--total_steps", "99"], alpha=0.5)
    assert (opt.alpha, opt.batchsize, opt.maxepoch, opt.total_steps) == (0.25, 8, None, 99)
    with pytest.raises(rl.UsageError, match=r"keeps the run's --alpha 0\.25"):
        rl.parse_options(["--resume", "--out", "run", "--alpha", "1"])


def test_a_users_own_games_get_the_recipe_of_the_device():
    assert rl.parse_options([]).model_name == "resnet-3x32"
    opt = rl.parse_options(["--datasource", "mine", "--device", "cpu", "--batchsize", "8"])
    assert (opt.recipe, opt.optimizer, opt.feature_type, opt.batchsize) == ("go-cpu", "muon", "tactical", 8)
    assert rl.parse_options(["--recipe", "small"], datasource="mine").optimizer == "adamw"


@pytest.mark.parametrize(
    ("gib", "bfloat16", "triton", "expected"),
    [(80, True, True, (1024, 1, True)), (8, True, False, (512, 2, False)), (4, False, True, (128, 8, True))],
)
def test_the_gpu_recipe_fits_the_card_and_keeps_its_effective_batch(monkeypatch, gib, bfloat16, triton, expected):
    monkeypatch.setattr("framework.comm.devices.choose_device", lambda name: SimpleNamespace(type="cuda"))
    monkeypatch.setattr("framework.comm.devices.missing_for_compile", lambda device: None if triton else "Triton")
    monkeypatch.setattr("bundles.precision.has_bfloat16", lambda device: bfloat16)
    monkeypatch.setattr("torch.cuda.get_device_properties", lambda device: SimpleNamespace(total_memory=gib * 2**30))
    opt = rl.parse_options([], datasource="mine")
    assert (opt.recipe, opt.batchsize, opt.accumulate, opt.compile) == ("go-gpu", *expected)
    assert rl.parse_options(["--batchsize", "48"], datasource="mine").accumulate == 1

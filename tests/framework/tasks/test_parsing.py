import json
import os
import sys
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import pytest
import torch
from torch import nn

import framework as rl
from bundles.go import build_policy_model
from forward_models import IndexedDataset
from framework.cli import main
from tests.helpers import as_json, run_signs


def test_a_flag_beats_the_config_which_beats_keywords_and_the_recipe():
    Path("c.toml").write_bytes(b'\xef\xbb\xbfrecipe = "darkforest"\r\nlr = 0.5\r\nbatchsize = 32\r\n')
    opt = rl.parse_options(["--config", "c.toml", "--batchsize=64", "--no_userank"], alpha=0.7, nthread=1)
    assert (opt.batchsize, opt.alpha, opt.nthread, opt.nstep, opt.userank) == (64, 0.5, 1, 3, False)
    assert (opt.datasource, opt.dataset_dir, opt.intermediate_step) == ("kgs", "./dataset", 20)


def test_a_budget_replaces_the_recipes():
    opt = rl.parse_options(["--max-seconds", "5"], total_steps=9)
    assert (opt.maxepoch, opt.total_steps, opt.max_seconds) == (None, None, 5)


@pytest.mark.parametrize("more", [{}, {"episodes": 0}])
def test_a_time_limit_that_is_given_counts_as_a_declared_one(more):
    def return_steps(**limit):
        opt = rl.parse_options([], env="Pendulum-v1", optim="sac", total_steps=8, quiet=True, **limit, **more)
        return rl.train(opt).opt.return_steps

    assert (return_steps(max_episode_steps=50), return_steps(max_episode_steps=101)) == (1, 3)


def test_a_keyword_that_the_resumed_run_overrules_is_reported(recwarn):
    script = {
        "env": "CartPole-v1",
        "env_kwargs": {},
        "optim": "ppo",
        "total_steps": 64,
        "hidden_sizes": [8],
        "out": "r",
    }
    rl.train(rl.parse_options([], **script, gamma=0.9, episodes=1))
    recwarn.clear()
    rl.parse_options(["--resume", "--total_steps", "128"], **script, gamma=0.9)
    assert not recwarn
    with pytest.warns(UserWarning, match="keeps gamma=0.9, where the script has 0.5"):
        assert rl.parse_options(["--resume"], **script, gamma=0.5).gamma == 0.9


def test_a_keyword_with_a_relative_path_is_not_taken_for_a_change(go_flags, games_dir, recwarn):
    folder = os.path.relpath(games_dir)
    rl.train(rl.parse_options(go_flags, out="r"))
    recwarn.clear()
    rl.parse_options(["--resume"], dataset_dir=folder, out="r")
    assert not recwarn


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
        ("--config .", "holds no run"),
        ("--env CartPole-v1 --recipe go-cpu", "go-cpu does not fit an environment"),
        ("--datasource kgs --recipe plain", "plain does not fit Go records"),
        ("--game connect_four --recipe plain", "which has no recipes"),
        ("--game go --recipe cartpole-ppo", "does not fit --game go"),
        ("--minari a-v0 --recipe pendulum-sac", "its recipes are plain"),
        ("--game connect_four --env CartPole-v1", "ignores --env"),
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
    assert rl.parse_options([], datasource="moyo_sample").model_name == "resnet-3x32"
    opt = rl.parse_options(["--datasource", "mine", "--device", "cpu", "--batchsize", "8"])
    assert (opt.recipe, opt.optimizer, opt.feature_type, opt.batchsize) == ("go-cpu", "muon", "tactical", 8)
    assert rl.parse_options(["--recipe", "small"], datasource="mine").optimizer == "adamw"


@pytest.mark.parametrize(
    ("gib", "bfloat16", "expected"),
    [(80, True, (1024, 1)), (8, True, (512, 2)), (4, False, (128, 8))],
)
def test_the_gpu_recipe_fits_the_card_and_keeps_its_effective_batch(monkeypatch, gib, bfloat16, expected):
    monkeypatch.setattr("framework.comm.devices.choose_device", lambda name: SimpleNamespace(type="cuda"))
    monkeypatch.setattr("bundles.precision.has_bfloat16", lambda device: bfloat16)
    monkeypatch.setattr("torch.cuda.get_device_properties", lambda device: SimpleNamespace(total_memory=gib * 2**30))
    opt = rl.parse_options([], datasource="mine")
    assert (opt.recipe, opt.batchsize, opt.accumulate, opt.compile) == ("go-gpu", *expected, None)
    assert rl.parse_options(["--batchsize", "48"], datasource="mine").accumulate == 1


def test_each_source_beats_the_weaker_ones():
    Path("script.toml").write_text("gamma = 0.1\nclip = 0.1\nT = 0.1\nalpha = 0.1")
    Path("given.toml").write_text("T = 0.3\nalpha = 0.3")
    keywords = {"recipe": "pendulum-ppo", "config": "script.toml", "clip": 0.2, "T": 0.2, "alpha": 0.2}
    opt = rl.parse_options(["--config", "given.toml", "--learning_rate", "0.4"], **keywords)
    assert (opt.gamma, opt.clip, opt.T, opt.alpha) == (0.1, 0.2, 0.3, 0.4)


def test_the_fields_words_work_in_every_source():
    Path("c.toml").write_text("num_envs = 3")
    opt = rl.parse_options(["--algo", "dqn", "--config", "c.toml"], learning_rate=0.5)
    assert (opt.optim, opt.num_forward_models, opt.alpha) == ("q_learning", 3, 0.5)
    with pytest.raises(rl.UsageError, match="lr and alpha are the same flag"):
        rl.parse_options([], lr=0.1, alpha=0.2)


def test_a_dict_is_merged_key_by_key_and_the_callers_stays_as_it_was():
    given = {"a": 1, "deep": {"b": 2, "c": 3}}
    opt = rl.parse_options(["--env_kwargs", '{"deep": {"c": 4}, "d": null}'], optim="ppo", env_kwargs=given)
    assert opt.env_kwargs == {"a": 1, "deep": {"b": 2, "c": 4}, "d": None}
    opt.env_kwargs["deep"]["b"] = rl.parse_options([], optim="ppo").env_kwargs["e"] = 0
    assert (given, rl.parse_options([], optim="ppo").env_kwargs) == ({"a": 1, "deep": {"b": 2, "c": 3}}, {})


def paid(base, bonus):
    return gym.wrappers.TransformReward(gym.make("CartPole-v1", max_episode_steps=1), lambda _: base + bonus)


def test_evaluating_keeps_the_runs_other_arguments(capsys):
    flags = ["--env", f"{__name__}:paid", "--episodes", 1, "--env_kwargs"]
    small = ["--total_steps", 8, "--rollout_length", 4, "--num_envs", 2, "--out", "run"]
    as_json(capsys, "train", *flags, '{"base": 10, "bonus": 1}', *small)
    assert as_json(capsys, "evaluate", "run", *flags, '{"bonus": 2}')["return"] == 12
    assert as_json(capsys, "train", "--skip_training", "--out", "run", *flags, '{"bonus": 3}')["return"] == 13


def test_darkforests_network_brings_its_optimizer_and_schedule():
    opt = rl.parse_options([], model_name="model-12-parallel-384-n-output-bn", alpha=0.1, datasource="mine")
    rl.Agent(rl.Bundle(nn.Linear(1, 1)), opt)
    assert (opt.optimizer, opt.schedule, opt.maxepoch, opt.datasource) == ("sgd", "plateau", None, "mine")


def help_of(capsys, *words):
    with pytest.raises(SystemExit):
        rl.parse_options([*words, "--help"])
    return " ".join(capsys.readouterr().out.split())


def test_the_help_has_the_values_that_a_run_would_get(capsys):
    ppo = help_of(capsys, "--optim", "ppo")
    assert "discount factor (default: 0.95 with several agents, 0.99 with continuous actions, else 0.997)" in ppo
    assert "(default: resnet-4x48-sym)" in help_of(capsys, "--datasource", "mine", "--device", "cpu")
    assert "hidden layers (default: (512,))" in help_of(capsys, "--env", "ALE/Pong-v5")


def test_a_classifier_has_no_flags_of_go(capsys):
    text = help_of(capsys)
    assert "--batchsize" in text
    assert not any(word in text for word in ("--board_size", "--userank", "--datasource", "--model_name"))
    assert not hasattr(rl.parse_options([]), "board_size")
    with pytest.raises(rl.UsageError, match="was given a flag or a recipe of Go records"):
        run_signs(userank=True)


def test_a_script_that_names_no_data_and_builds_a_go_network_gets_the_sample():
    opt = rl.parse_options(["--batchsize", "3"])
    opt.maxepoch = 9
    build_policy_model(opt)
    assert (opt.datasource, opt.recipe, opt.alpha, opt.batchsize, opt.maxepoch) == ("moyo_sample", "small", 0.008, 3, 9)


def test_a_data_set_says_what_it_holds(capsys):
    early = rl.parse_options([], datasource="points", device="cpu")
    IndexedDataset.write("points_train", [{"s": [1.0], "a": 0}])
    opt = rl.parse_options([], datasource="points")
    assert (opt.optimizer, opt.recipe, opt.dataset_dir) == ("adam", None, "./dataset")
    assert main(["train", "--datasource", "points"]) == 2
    assert "does not hold games: make it" in capsys.readouterr().err
    agent = rl.Agent(rl.Bundle(nn.Linear(1, 2), nn.CrossEntropyLoss()), early)
    with pytest.raises(rl.UsageError, match="write it before parse_options"):
        rl.run_rl(agent, {"forward_model_generator": lambda *_: IndexedDataset(["points_train"])})


def test_a_printed_config_reads_back_with_its_nones_and_awkward_text(capsys):
    text = 'a "b" \\c\n# 碁 \U0001f600'
    given = {"optim": "dqn", "eps_start": None, "tau": 0.5, "env_kwargs": {"a.b": text, "c": None}, "loss": text}
    with pytest.raises(SystemExit, match="0"):
        rl.parse_options(["--print_config"], **given)
    Path("c.toml").write_text(printed := capsys.readouterr().out, encoding="utf-8")
    assert tomllib.loads(printed)["tau"] == 0.5
    assert vars(rl.parse_options(["--config", "c.toml"])) == vars(rl.parse_options([], **given)) | {"config": "c.toml"}
    assert not Path("runs").exists()


def test_a_run_folder_cannot_name_code_by_itself(capsys):
    env = ["--env", f"{__name__}:paid"]
    small = ["--total_steps", 8, "--rollout_length", 4, "--num_envs", 2, "--episodes", 1]
    as_json(capsys, "train", *env, "--env_kwargs", '{"base": 1, "bonus": 1}', *small, "--out", "run")
    with pytest.raises(rl.UsageError, match="cannot import code by itself"):
        rl.parse_options(["--config", "run"])
    assert rl.parse_options(["--config", "run", *env]).total_steps == 8

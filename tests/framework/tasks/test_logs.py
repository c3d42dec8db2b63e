"""From a log to a policy, an estimate, an export and an online run."""

import json
from functools import partial

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch

import framework as rl
from forward_models import ForwardModelError
from forward_models.data import minari_sets
from forward_models.data.episodes import Episode
from framework.cli import main
from framework.errors import UsageError
from framework.estimation import log_models
from tests.helpers import as_json, lines, same_weights
from tests.toy_logs import COLUMNS, HEADER, Battery, indexed, rows, write

TINY = {"total_steps": 256, "epoch_size": 128, "batchsize": 32, "hidden_sizes": (8,), "device": "cpu"}


@pytest.fixture(autouse=True)
def small_models(monkeypatch):
    monkeypatch.setattr(log_models, "MOST_STEPS", 600)
    monkeypatch.setattr(log_models, "HIDDEN", [32, 32])


def train(name="plant", *tables, **options):
    return rl.train(rl.parse_options([], datasource=name, **{**TINY, **options}), *tables)


@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.long
def test_iql_beats_the_log_and_the_estimate_is_near_the_truth(discrete, capsys):
    indexed(days=200, discrete=discrete)
    state = train(total_steps=64_000, epoch_size=32_000, batchsize=128, hidden_sizes=(32, 32), alpha=3e-3, gamma=0.8)
    truth = rl.evaluate(state.out, partial(Battery, discrete), episodes=200).mean
    found = as_json(capsys, "evaluate", state.out)
    assert state.opt.optim == "iql" and found["estimated_return"] == pytest.approx(state.best)
    assert truth > found["logged_return"] + 1.5
    assert found["estimated_return"] == pytest.approx(truth, rel=0.3)
    assert truth / 2 < found["estimated_return_low"] < found["estimated_return"] < found["estimated_return_high"]


@pytest.mark.parametrize("discrete", [False, True])
def test_a_controller_that_never_varied_gives_no_number(discrete, capsys):
    table = [[*row[:3], int(row[1] < 1) if discrete else round(1 - row[1], 2), row[4]] for row in rows(100)]
    main(["index", write("log.csv", table), "--datasource", "plant", *COLUMNS])
    state = train()
    assert "the controller hardly ever varied" in capsys.readouterr().out
    assert state.test_errs.keys() == {"logged_return", "action_distance"}
    assert "estimated_return" not in as_json(capsys, "evaluate", state.out)


def test_a_policy_that_leaves_the_log_gets_no_number(capsys):
    table = [[*row[:3], round(0.8 - 0.8 * row[1] + 0.1 * row[3], 3), row[4]] for row in rows(100)]
    main(["index", write("log.csv", table), "--datasource", "plant", *COLUMNS, "--action_range", "-1", "9"])
    state = train(alpha=0)  # it stays in the middle of the range
    assert "never tried there" in capsys.readouterr().out
    assert lines(state.out)[-1]["test"]["estimated_return"] is None
    assert same_weights(rl.load_agent(state.out).bundle, state.agent.bundle)


def test_predict_and_onnx_speak_in_the_logs_names_and_categories(capsys):
    for name, values in {"text": ["sell", "wait", "buy"], "gaps": [-20, 0, 50]}.items():
        table = [[*row[:3], values[row[3] + 1], row[4]] for row in rows(discrete=True)]
        main(["index", write("log.csv", table), "--datasource", name, *COLUMNS])
        agent = rl.load_agent(train(name, out=name, episodes=0).out)
        action = agent.predict({"charge": "0.5", "note": "ignored", "price": 1.5})
        assert action in values and action == agent.predict([1.5, 0.5])
        assert agent.predict({"price": [1.5, 0.1], "charge": [0.5, 0]})[0] == action
        with pytest.raises(ForwardModelError, match="lacks 'charge'"):
            agent.predict({"price": 1})
        assert main(["export", name, "--onnx", f"{name}.onnx"]) == 0
        assert "older checkpoint" not in capsys.readouterr().out
        session = onnxruntime.InferenceSession(f"{name}.onnx")
        notes = session.get_modelmeta().custom_metadata_map
        assert json.loads(notes["observation_columns"]) == ["price", "charge"]
        (chosen,) = session.run(["action"], {"s": np.array([[1.5, 0.5]], np.float32)})[0]
        assert action == (json.loads(notes["action_categories"])[0][chosen] if name == "text" else chosen)


def test_actions_come_in_the_logs_own_range():
    """d3rlpy always answered 1 for actions from 0 to 100."""
    main(
        ["index", write("log.csv", [[*r[:3], 50 + 50 * r[3], r[4]] for r in rows()]), "--datasource", "plant", *COLUMNS]
    )
    agent = train(optim="supervised", episodes=0, total_steps=6400, epoch_size=6400, alpha=0.01).agent
    assert 35 < agent.predict({"price": 1, "charge": 1})[0] < 65


def test_a_run_resumes_exactly_and_refuses_a_log_that_has_grown():
    indexed()
    whole, _ = train(schedule="constant"), train(schedule="constant", total_steps=128, out="cut")
    resumed = train(schedule="constant", out="cut", resume=True)
    assert same_weights(whole.agent.bundle, resumed.agent.bundle) and whole.test_errs == resumed.test_errs
    indexed(seed=1)
    with pytest.raises(UsageError, match="has changed since the run began"):
        train(schedule="constant", out="cut", resume=True, total_steps=512)


def test_another_log_must_have_the_policys_columns(capsys):
    out = train(indexed()).out
    assert as_json(capsys, "evaluate", out, "--datasource", indexed("later", seed=1))["logged_return"] != 0
    main(
        [
            "index",
            write("swapped.csv", rows(), [HEADER[n] for n in (0, 2, 1, 3, 4)]),
            "--datasource",
            "swapped",
            *COLUMNS,
        ]
    )
    assert main(["evaluate", str(out), "--datasource", "swapped"]) != 0
    assert "The policy observes 'price', 'charge'" in capsys.readouterr().err
    with pytest.raises(UsageError, match="has learned from other columns"):
        train("swapped", init_from=out)


def test_iql_works_on_a_minari_set_without_an_environment():
    random, env = np.random.default_rng(0), Battery()
    episodes = [Episode(*(random.random(shape, np.float32) for shape in ((9, 2), (8, 1), 8)), False) for _ in range(20)]
    minari_sets.write("data-v0", minari_sets.Recorded(episodes, env.observation_space, env.action_space, None))
    found = rl.train(rl.parse_options([], minari=["data-v0"], optim="iql", **TINY)).test_errs
    assert found["logged_return"] == pytest.approx(np.mean([episodes[0].r.sum(), episodes[10].r.sum()]))
    assert found["estimated_return"] == pytest.approx(4, abs=1)


ONLINE = {"env": "tests.toy_logs:Battery", "warmup": 16, "episodes": 1, "num_envs": 1, **TINY}


@pytest.mark.parametrize(("rule", "discrete"), [("td3", False), ("sac", False), ("iql", True), ("dqn", True)])
def test_half_of_each_online_batch_is_from_the_log(rule, discrete):
    indexed(discrete=discrete)
    logged, batches = {tuple(np.float32(row[1:4])) for row in rows(discrete=discrete)}, []
    options = {"optim": rule, "prefill": ["plant"], "env_kwargs": {"discrete": discrete}, **ONLINE}
    rl.train(rl.parse_options([], **options), {"onUpdate": lambda state: batches.append(state.sample)})
    last = batches[-1]
    found = [tuple(row) in logged for row in torch.column_stack([last["s"], last["a"]]).float().numpy()]
    assert last["recorded"].tolist() == [False] * 16 + [True] * 16 and all(found[16:]) and not all(found[:16])


def test_going_online_holds_the_policy_near_the_data_and_refuses_other_bounds():
    """In d3rlpy, fine-tuning sent unscaled actions to the environment."""
    out = train(indexed(), episodes=0).out
    state = rl.train(rl.parse_options([], optim="td3", init_from=out, prefill=["dataset/plant"], **ONLINE))
    assert state.opt.bc_weight and state.opt.eps_start is None
    assert same_weights(state.agent.bundle.models["policy"], rl.load_agent(out).bundle.models["policy"])
    narrow = train(indexed("narrow", noise=0.1), episodes=0).out
    with pytest.raises(UsageError, match="Train on the log with this --env first"):
        rl.train(rl.parse_options([], optim="td3", init_from=narrow, **ONLINE))
    fitted = train("narrow", env=ONLINE["env"], episodes=1).out
    assert rl.train(rl.parse_options([], optim="td3", init_from=fitted, **ONLINE)).step
    with pytest.raises(UsageError, match="--prefill and --prioritized exclude"):
        rl.train(rl.parse_options([], optim="td3", prefill=["plant"], prioritized=True, **ONLINE))


def test_categories_in_another_order_never_act_by_their_index():
    for day, action in enumerate([1, 0]):  # the second file adds its category after the first's
        table = [[20 * day + n // 2, n, 0, action, 1] for n in range(40)]
        main(["index", write("log.csv", table), "--datasource", "plant", *COLUMNS])
    actor = train(episodes=0).agent.actor
    with pytest.raises(UsageError, match="is one of 1, 0, but the environment has Discrete"):
        actor.bind(Battery().observation_space, gym.spaces.Discrete(2))

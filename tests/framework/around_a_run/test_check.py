"""`moyo check`, and the warnings of a run."""

import json

import pytest

import framework as rl
from framework.cli import main
from tests import planted_envs
from tests.helpers import lines


def check(capsys, env, *words):
    status = main(["check", "--env", env, "--steps", "600", "--json", *words])
    return status, json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Frozen", "observation never changes"),
        ("Outside", "leaves its Box: obs[1] went from 0 to 20"),
        ("Unseeded", "seed is ignored"),
        ("Identical", "episodes are identical"),
        ("Deaf", "actions have no effect"),
        ("Unpaid", "reward was always 0"),
        ("CutOff", "obs[1] shows the time"),
        ("Broken", "step 7: the observation is not finite"),
    ],
)
def test_a_planted_fault_is_named_and_no_other(name, cause, capsys):
    status, found = check(capsys, f"tests.planted_envs:{name}")
    ours = [fault for fault in found["faults"] if not fault.startswith("Gymnasium")]
    assert status == 1 and len(ours) == 1 and cause in ours[0]


@pytest.mark.parametrize(("name", "note"), [("Huge", "obs[1] reaches 1e+05"), ("HalfDeaf", "action[1] had no effect")])
def test_what_may_be_meant_is_a_note(name, note, capsys):
    status, found = check(capsys, f"tests.planted_envs:{name}")
    assert status == 0 and note in " ".join(found["notes"])


@pytest.mark.parametrize(
    "env",
    ["CartPole-v1", "MountainCar-v0", "Pendulum-v1", "Taxi-v4", "Blackjack-v1", "mpe2.simple_spread_v4:parallel_env"],
)
def test_a_sound_task_passes(env, capsys):
    assert check(capsys, env)[1]["faults"] == []


def test_it_reports_the_scales(capsys):
    _, found = check(capsys, "tests.planted_envs:Walk", "--env_kwargs", '{"pay": 100}')
    assert (found["episodes"], found["terminated"], found["length"]) == (30, 30, {"min": 20, "mean": 20, "max": 20})
    assert found["observation"]["max"] == 1 and 99 < found["reward"]["max"] <= 100
    assert found["random_return"]["mean"] == pytest.approx(20 * found["reward"]["mean"])


def warnings_of(capsys, env, **flags):
    sizes = {"total_steps": 3072, "epoch_size": 1024, "num_envs": 4, "ppo_epochs": 4, "episodes": 4, "quiet": True}
    state = rl.train(rl.parse_options([], env=env, **sizes | flags))
    out, err = capsys.readouterr()
    assert out == ""
    return state, err.splitlines()


@pytest.mark.parametrize(
    ("env", "flags", "cause"),
    [
        (planted_envs.Frozen, {}, "observation never changes"),
        (planted_envs.Outside, {}, "leaves its Box"),
        (planted_envs.Huge, {"normalize_obs": False}, "Raw inputs in the thousands"),
        (planted_envs.Identical, {}, "episodes are identical"),
        (planted_envs.Unpaid, {}, "reward was always 0"),
        (planted_envs.CutOff, {}, "return terminated"),
        (planted_envs.Walk, {"alpha": 0.3}, "A KL of"),
        ("MountainCar-v0", {"alpha": 0.02, "entropy_weight": -5}, "entropy has collapsed"),
        (planted_envs.Walk, {"critic_alpha": 0, "gae_lambda": 1}, "critic explains nothing"),
    ],
)
@pytest.mark.long
def test_a_run_says_it_once(env, flags, cause, capsys):
    assert sum(cause in line for line in warnings_of(capsys, env, **flags)[1]) == 1


@pytest.mark.parametrize("env", [planted_envs.Walk, planted_envs.Huge, "CartPole-v1"])
def test_a_healthy_run_is_quiet(env, capsys):
    state, said = warnings_of(capsys, env, rollout_length=32)
    train = lines(state.out)[-1]["train"]
    assert said == [] and 0.05 < train["explained_variance"] <= 1 and train["grad_norm"] > 0


def test_a_few_episodes_that_are_alike_by_chance_are_no_fault(capsys):
    class TwoStarts(planted_envs.Walk):
        def first(self):
            return self.np_random.integers(2) / 2

    assert warnings_of(capsys, TwoStarts, rollout_length=32, epoch_size=128)[1] == []


def test_the_gradient_norm_is_that_before_clipping():
    norms = []
    opt = rl.parse_options([], env=planted_envs.Walk, optim="a2c", total_steps=256, max_grad_norm=1e-3, episodes=1)
    agent = rl.make_agent(opt.env, opt)
    agent.bundle.gradient_modifier = lambda key, model: norms.extend(p.grad.square().sum() for p in model.parameters())
    state = rl.run_rl(agent, {"forward_model_generator": lambda *_: planted_envs.Walk()})
    assert state.errs["grad_norm"] == pytest.approx(float(sum(norms) ** 0.5), rel=1e-5)


def test_target_kl_ends_the_passes(capsys):
    free, held = (
        warnings_of(capsys, planted_envs.Walk, alpha=0.02, ppo_epochs=20, target_kl=kl)[0] for kl in (None, 0.005)
    )
    assert lines(held.out)[0]["train"]["kl"] < lines(free.out)[0]["train"]["kl"] / 2

import multiprocessing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import framework as rl
from forward_models import ForwardModelError
from tests.helpers import lines, same_weights
from tests.toy_envs import FAULTS, SOURCES, Counting, Match, Noise, copying, run, samples_of, tiny


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("rule", ["q_learning", "ppo", "policy_gradient"])
def test_every_transition_is_a_real_one(rule, source):
    """Counting also fails the run on any illegal action, in the warm-up, in exploration or in the test pass."""
    samples = samples_of(SOURCES[source], rule)
    assert samples
    for sample in samples:
        (step, tag), (next_step, next_tag) = sample["s"].unbind(-1), sample["s_next"].unbind(-1)
        ended, length = next_step == 2 + tag % 3, 2 + tag % 3
        assert torch.equal(tag, next_tag)
        assert torch.equal(next_step, step + sample.get("steps", 1))
        assert torch.equal(sample["a"], step.long() - 2)
        assert torch.equal(sample["terminated"], ended & (length < 4))  # at length 3, both flags were set
        assert torch.equal(sample["truncated"], ended & (length == 4))
        assert torch.equal(sample["mask"].int().argmax(-1), step.long())
        assert torch.equal(sample["mask_next"].int().argmax(-1), next_step.long() * ~sample["terminated"])
        if rule != "q_learning":
            assert torch.equal(step[1:], (next_step * ~ended)[:-1])
        if rule == "policy_gradient":
            assert (step[0], ended[-1], len(step) >= 16) == (0, True, True)


def test_the_samples_that_are_counted_are_those_trained_on():
    seen = []
    state = run(SOURCES["NEXT_STEP"], "ppo", {"onUpdate": lambda state: seen.append(state.sample["r"].numel())})
    assert state.samples == sum(seen) == 96


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_keeps_to_max_episode_steps_in_training(mode):
    make = partial(SyncVectorEnv, [copying] * 3, autoreset_mode=mode)
    for sample in samples_of(make, "ppo", max_episode_steps=3):
        (step, tag), next_step = sample["s"].unbind(-1), sample["s_next"][..., 0]
        assert torch.equal(next_step, step + 1)
        assert torch.equal(sample["truncated"], (next_step == 3) & (tag % 3 == 2))
        assert torch.equal(step[1:], (next_step * ~(sample["terminated"] | sample["truncated"]))[:-1])


def test_a_vector_that_resets_only_as_a_whole_is_truncated_as_a_whole():
    make = partial(gym.make_vec, "CartPole-v1", 4, vectorization_mode="vector_entry_point")
    for sample in samples_of(make, "ppo", max_episode_steps=4):
        assert sample["truncated"].T.tolist() == [[False, False, False, True] * 2] * 4
        assert sample["s"][4].abs().max() <= 0.05  # a fresh start


def test_gymnasiums_native_vector_cartpole():
    make = partial(gym.make_vec, "CartPole-v1", 4, vectorization_mode="vector_entry_point")
    (sample,) = samples_of(make, "ppo", rollout_length=64)
    assert sample["terminated"].any()
    assert (sample["r"] == 1).all()  # its reset steps pay 0
    torch.testing.assert_close(sample["s_next"][..., 0], sample["s"][..., 0] + 0.02 * sample["s"][..., 1])


def test_the_run_is_the_same_in_the_caller_in_threads_and_in_processes():
    places = [{}, {"nthread": 2}, {"nprocess": 2}]
    first, *others = (run(lambda: gym.make("CartPole-v1"), "ppo", num_forward_models=3, **place) for place in places)
    for other in others:
        assert same_weights(first.agent.bundle, other.agent.bundle)
        assert first.test_errs == other.test_errs
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("source", ["pool", "NEXT_STEP"])
def test_each_environment_has_its_own_random_stream(source):
    tags = []
    table = {"onSample": lambda state: state.t or tags.extend(state.sample["s"].reshape(-1, 2)[:3, 1].tolist())}
    for seed in (0, 1):
        run(SOURCES[source], "ppo", table, seed=seed, num_forward_models=3, episodes=3, total_steps=1)
    assert len(set(tags)) == 12  # two seeds, train and test, three environments


@pytest.mark.parametrize("source", SOURCES)
def test_the_test_pass_scores_exactly_its_episodes(source):
    lengths = {}

    def watch(state):
        lengths.update(zip(state.sample["episode"].tolist(), state.sample["s_next"][:, 0].tolist(), strict=True))

    state = run(SOURCES[source], "ppo", {"onForward": watch}, episodes=7, info_keys=["is_success"], loss="is_success")
    found = np.array(list(lengths.values()))
    assert sorted(lengths) == list(range(7))
    expected = {"return": np.mean(found * (found + 1) / 2), "length": found.mean(), "is_success": np.mean(found == 3)}
    assert state.test_errs == pytest.approx(expected)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_step_names_the_environment_and_the_step(fault):
    with pytest.raises(ForwardModelError, match=rf"environment 0 of Counting \(train\), step 5: .*{fault}"):
        run(partial(Counting, fault=fault), "ppo")


@pytest.mark.parametrize("fault", [fault for fault in FAULTS if fault != "has shape"])
def test_a_bad_step_in_a_vector(fault):
    make = partial(SyncVectorEnv, [Counting, partial(Counting, fault=fault)], autoreset_mode=AutoresetMode.SAME_STEP)
    with pytest.raises(ForwardModelError, match=rf"environment 1 of SyncVectorEnv \(train\), step 5: .*{fault}"):
        run(make, "ppo")


def test_a_dead_worker_stops_the_run():
    with pytest.raises(ForwardModelError, match=r"environment 0, 1 of Counting \(train\), step 5: .* died"):
        run(partial(Counting, fault="die"), "ppo", nprocess=1)
    assert not multiprocessing.active_children()


def test_a_dead_worker_of_an_async_vector():
    make = partial(gym.vector.AsyncVectorEnv, [Counting, partial(Counting, fault="die")], context="fork")
    opt = tiny("ppo")
    with pytest.raises(ForwardModelError, match=r"environment 1 of AsyncVectorEnv \(train\), step \d: .* died"):
        rl.run_rl(rl.make_agent(Counting(), opt), {"forward_model_generator": lambda *_: make()}, opt)
    assert not multiprocessing.active_children()


def test_an_environments_own_error_keeps_its_type():
    with pytest.raises(KeyError) as caught:
        run(partial(Counting, fault="unlisted"), "ppo", nthread=2)
    assert caught.value.__notes__ == ["in environment 0 of Counting (train), step 5"]


class Ladder:
    observation_space, action_space = spaces.Discrete(9), spaces.Discrete(3, start=1)

    def reset(self, seed):
        self.rung = 0

    def get_curr_state_rep(self):
        return self.rung

    def get_actions(self):
        return [1 + self.rung % 3]

    def forward(self, action):
        self.rung += 1
        return {"r": action, "doubled": 2 * action}


@pytest.mark.parametrize("rule", ["q_learning", "ppo"])
def test_a_plain_simulator_with_legal_actions_and_keys_of_its_own(rule):
    sample = samples_of(Ladder, rule, max_episode_steps=4)[-1]
    assert torch.equal(sample["doubled"], 2 * (1 + sample["s"] % 3))
    assert torch.equal(sample["truncated"], sample["s_next"] == 4)


def test_wrappers_filter_observations_and_actions():
    def make():
        env = gym.wrappers.RescaleAction(Match("box"), np.float32(0), np.float32(1))
        return gym.wrappers.FrameStackObservation(env, 3)

    sample = samples_of(make, "td3", return_steps=1)[-1]
    assert torch.equal(sample["s"][:, 1:], sample["s_next"][:, :-1])
    assert 0 <= sample["a"].min() < sample["a"].max() <= 1


def test_what_cannot_work_is_refused_up_front():
    shared, unbounded = Counting(), Noise(spaces.Discrete(2))
    unbounded.action_space = spaces.Box(-np.inf, np.inf, (1,))
    for make, rule, options, message in [
        (partial(Match, "box"), "q_learning", {}, "needs Discrete"),
        (Counting, "sac", {}, "needs Box"),
        (lambda: unbounded, "td3", {}, "finite bounds"),
        (partial(Noise, spaces.Text(3)), "ppo", {}, "cannot use the space Text"),
        (lambda: shared, "ppo", {}, "same object twice"),
        (Counting, "q_learning", {"replay_capacity": 10**13}, "GB of memory"),
        (Counting, "ppo", {"sampling": "max"}, "needs --sampling random"),
        (Counting, "q_learning", {"actor": "policy"}, "acts with --actor q"),
        (Counting, "ppo", {"shared_model": True, "critic_alpha": 1}, "shared"),
    ]:
        with pytest.raises(ValueError, match=message):
            run(make, rule, out="run", **options)


def test_updates_follow_the_warm_up_at_their_interval():
    seen = []
    table = {"onUpdate": lambda state: seen.append(state.samples)}
    options = {"warmup": 20, "opt_interval": 10, "updates_per_opt": 2, "total_steps": 50, "epoch_size": 10}
    state = run(Counting, "q_learning", table, eps=0.2, eps_fraction=0.8, **options)
    assert seen == [30, 30, 40, 40, 50, 50]
    # The last step of each epoch begins at 8, 18, ... of the schedule's 40 steps.
    assert [line["train"]["eps"] for line in lines(state.out)] == pytest.approx([0.84, 0.64, 0.44, 0.24, 0.2])


def test_statistics_are_fixed_by_the_warm_up_or_run_on_but_never_move_in_tests():
    def counts(rule):
        seen = []

        def watch(state):
            seen.append(state.agent.bundle.scaling["policy"].count.item())

        run(partial(Match, "box"), rule, {"onUpdate": watch, "onForward": watch})
        return seen

    assert set(counts("cacla")) == {16}
    assert counts("ppo") == [16, 32, 48, 48, 48, 64, 80, 96, 96, 96]


def test_caclas_average_reward_starts_at_the_warm_ups():
    options = {"reward_mode": "average", "avg_reward_step": 0}
    make = lambda: gym.wrappers.TransformReward(Match("box"), lambda r: 3.0)  # noqa: E731
    state = run(make, "cacla", {"onSample": lambda state: state.sample["r"].zero_()}, **options)
    assert state.errs["average_reward"] == 3


@pytest.mark.parametrize("rule", ["sac", "cacla", "ppo"])
def test_a_run_resumes_with_its_memory_and_counters(rule):
    make, at_start = partial(Match, "box"), []
    before = run(make, rule, out="run", total_steps=48)
    table = {"onStart": lambda state: at_start.append((repr(state.agent.learner.saved), state.step))}
    opt = rl.parse_options(["--resume", "--out", "run", "--total_steps", "96"])
    after = rl.run_rl(rl.make_agent(make(), opt), [table, {"forward_model_generator": lambda *_: make()}], opt)
    assert at_start == [(repr(before.agent.learner.saved), before.step)]
    assert after.step == run(make, rule).step


def test_one_model_is_saved_and_loaded_alone_with_its_scaling():
    agent, obs = run(partial(Match, "box"), "cacla", num_critics=1).agent, [0.5, 7]
    agent.save("actor.safetensors", "policy")
    agent.save("critic.safetensors", "value1")
    actor = rl.load_agent("actor.safetensors")
    assert list(actor.bundle.models) == ["policy"]
    assert actor.predict(obs).tolist() == agent.predict(obs).tolist()
    assert rl.load_agent("critic.safetensors").value(obs) == agent.value(obs)
    fresh = rl.make_agent(Match("box"), tiny("cacla", num_critics=1, seed=9))
    action = fresh.predict(obs).tolist()
    assert fresh.load("critic.safetensors") == ["value1"]
    assert (fresh.value(obs), fresh.predict(obs).tolist()) == (agent.value(obs), action)


@pytest.mark.parametrize(("first", "second"), [("policy_gradient", "ppo"), ("ddpg", "cacla"), ("ppo", "ppo")])
def test_a_loaded_policy_keeps_the_inputs_that_it_learned_from(first, second):
    make, obs = partial(Match, "box"), [1, 7]
    source = run(make, first)
    tuned = run(make, second, init_from=source.out / "last.safetensors", alpha=0, seed=1)
    s = torch.tensor([[0.3, 7.5]])
    assert torch.equal(*(state.agent.bundle.scaling["policy"](s) for state in (source, tuned)))
    assert tuned.agent.predict(obs).tolist() == source.agent.predict(obs).tolist()


def test_equal_shapes_alone_are_no_match():
    out = run(partial(Match, "box"), "sac", activation="tanh").out
    with pytest.raises(rl.UsageError, match="no model of"):
        run(partial(Match, "box"), "sac", init_from=out, activation="relu")
    assert run(partial(Match, "box"), "sac", init_from=out).agent.opt.activation == "tanh"  # unless it is asked for


def test_a_rollout_is_learned_under_the_scaling_that_acted():
    counts = []

    def rule(agent, sample):
        counts.append(int(agent.bundle.scaling["policy"].count))

    state = run(Counting, "ppo", optim=rule, total_steps=64)
    assert (counts, state.agent.bundle.scaling["policy"].count) == ([16, 16, 32, 48], 64)

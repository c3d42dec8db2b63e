import signal
from functools import partial

import pytest
import torch

import framework as rl
from framework.acting.policy import Policy
from tests.toy_envs import SOURCES, tiny


class Counter(Policy):
    """Counts the steps of each episode, which Counting also shows in its observation."""

    def initial_carry(self, count):
        return {"steps": torch.zeros(count, dtype=torch.long)}

    def act(self, obs, mask, carry):
        return mask.int().argmax(1) - 2, {"remembered": carry["steps"]}, {"steps": carry["steps"] + 1}


def play(source, rule, *tables, **options):
    seen, opt = [], tiny(rule, **options)
    agent = rl.make_agent(SOURCES[source](), opt)
    agent.policy = Counter()
    table = {"forward_model_generator": lambda *_: SOURCES[source](), "onSample": lambda s: seen.append(s.sample)}
    rl.run_rl(agent, [table, *tables], opt)
    return seen


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("rule", ["q_learning", "ppo", "policy_gradient", "a3c"])
def test_a_carry_lasts_for_an_episode_and_extras_reach_the_samples(rule, source):
    samples = play(source, rule)
    assert {"episode" in sample for sample in samples} == {False, True}  # training and test
    for sample in samples:
        assert torch.equal(sample["remembered"], sample["s"][..., 0].long())


def test_a_carry_is_resumed():
    run = partial(play, "pool", "ppo", rollout_length=5)
    with pytest.raises(KeyboardInterrupt):
        run({"onUpdate": lambda state: signal.raise_signal(signal.SIGTERM)}, out="cut")
    resumed, whole = run(out="cut", resume=True), run()
    assert resumed[0]["remembered"][0].any()
    torch.testing.assert_close(resumed, whole[1:])

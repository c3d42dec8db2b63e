from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from framework.buffers.replay import ReplayBuffer, Sampler, n_step
from framework.buffers.storage import FrameStorage


@settings(max_examples=100)
@given(st.integers(0, 999), st.integers(1, 40), st.integers(1, 3), st.integers(1, 3), st.integers(1, 4))
def test_it_agrees_with_plain_lists_of_episodes(seed, capacity, envs, stack, steps):
    random, shape = np.random.default_rng(seed), (stack,) * (stack > 1) + (1,)
    memory = FrameStorage(capacity, envs, spaces.Box(0, 1, shape), spaces.Discrete(2), stack)
    s, episodes, known = random.random((envs, *shape), np.float32), [[] for _ in range(envs)], {}
    for time in range(40):
        s_next = random.random(s.shape, np.float32)
        if stack > 1:
            s_next[:, :-1] = s[:, 1:]
        valid, (terminated, truncated) = (
            random.random(envs) < 0.8 if time else np.ones(envs, bool),
            random.random((2, envs)) < 0.15,
        )
        made = {"s": s, "a": time * envs + np.arange(envs), "r": random.random(envs), "s_next": s_next}
        made |= {"terminated": terminated, "truncated": truncated}
        memory.add(made, valid)
        s = s.copy()
        for env in np.flatnonzero(valid):
            known[made["a"][env]] = (episodes[env], len(episodes[env]))
            episodes[env].append({key: value[env] for key, value in made.items()})
            s[env] = s_next[env]
            if terminated[env] or truncated[env]:
                s[env], episodes[env] = random.random(shape), []
    restored = FrameStorage(capacity, envs, spaces.Box(0, 1, shape), spaces.Discrete(2), stack)
    restored.load_state_dict(memory.state_dict())
    sample = ReplayBuffer(restored, Sampler(), partial(n_step, steps=steps, gamma=0.5)).sample(50, random)
    assert memory.column("a", sample.pop("buffer_index")).tolist() == sample["a"].tolist()
    for row, a in enumerate(sample["a"]):
        episode, start = known[a]
        span = episode[start : start + steps]
        expected = {**span[-1], "s": span[0]["s"], "a": a, "steps": len(span)}
        expected["r"] = pytest.approx(sum(0.5**k * step["r"] for k, step in enumerate(span)))
        assert {key: sample[key][row].tolist() for key in sample} == {
            key: value if key in ("r", "steps") else value.tolist() for key, value in expected.items()
        }
    assert max(known) in memory.column("a", np.flatnonzero(memory.valid))


def test_each_frame_is_kept_once_in_its_own_dtype():
    memory = FrameStorage(100, 1, spaces.Box(0, 255, (4, 8, 8), np.uint8), spaces.Discrete(2), stack=4)
    frames, no = np.arange(14, dtype=np.uint8).repeat(64).reshape(1, 14, 8, 8), np.zeros(1, bool)
    for t in range(10):
        memory.add(
            {"s": frames[:, t : t + 4], "s_next": frames[:, t + 1 : t + 5], "terminated": no, "truncated": no}, ~no
        )
    (stored,) = memory.state_dict()["frames"]
    assert (stored.dtype, stored.tobytes()) == (np.uint8, frames.tobytes())

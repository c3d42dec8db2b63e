"""The `forward_model_generator` for the environments that the flags name."""

from typing import Any

from forward_models.envs.make import make_env
from framework.config.experience import EnvOptions
from framework.config.flags import merged_dict
from framework.errors import UsageError, require_extra
from framework.streams.environments import as_simulator


class NamedEnvs:
    def __init__(self, name: str, opt: EnvOptions) -> None:
        test_name, test_kwargs = opt.test_env or name, merged_dict(opt.env_kwargs, opt.test_env_kwargs)
        if opt.render and opt.video:
            raise UsageError("--render and --video exclude each other")
        if opt.render or opt.video:
            if ":" not in test_name:
                require_extra("video", "--render" if opt.render else "--video", "pygame")
            test_kwargs["render_mode"] = "human" if opt.render else "rgb_array"
        self._named = {"train": (name, dict(opt.env_kwargs)), "test": (test_name, test_kwargs)}
        self._limit, self._atari = opt.max_episode_steps, opt.atari
        self.ready: list[Any] = []  # for training, and already made

    def __call__(self, context: None, partition: str) -> Any:
        if partition == "train" and self.ready:
            return self.ready.pop()
        return make_env(*self._named[partition], self._limit, self._atari)

    def close_unused(self) -> None:
        while self.ready:
            as_simulator(self.ready.pop()).close()

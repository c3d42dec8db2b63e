"""The built-in job for recorded episodes."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from framework.comm.ranks import say
from framework.config import settle
from framework.config.defaults import Data, Values
from framework.config.experience import ControlOptions, EnvOptions, NetworkOptions, OfflineOptions, ReplayOptions
from framework.config.options import Options, view
from framework.errors import UsageError
from framework.io.run_folder import has_begun, named_folder
from framework.tasks.control import Control
from framework.tasks.recipes import PLAIN
from framework.tasks.task import Task

if TYPE_CHECKING:
    from gymnasium import Space

    from forward_models.data.episodes import HeldOut
    from framework.agent import Agent

HELD_OUT = 10  # with no environment to play, every tenth episode is for the test pass
SCALING_ROWS = 100_000


class Offline(Task):
    name = "minari"
    title = "recorded episodes"
    source = "minari"
    data = Data.EPISODES
    groups: tuple[type, ...] = (OfflineOptions, EnvOptions, ControlOptions, NetworkOptions)
    usual_rule = "supervised"
    recipes = {"plain": PLAIN}
    named_bundle = Control().named_bundle

    def defaults(self, asked: Values) -> Values:
        return {
            "sampling": "replay",
            "total_steps": 2_560_000,
            "epoch_size": 256_000,
            "batchsize": 256,
            "hidden_sizes": (128, 128),
            "normalize_obs": True,
            "num_forward_models": 10,
            "nthread": 0,
            "warmup": 0,
            "atari": None,  # the episodes tell
        }

    def describe(self, opt: Options) -> str:
        tests = f"in {opt.env}" if opt.env else "on held-out episodes"
        return f"the recorded episodes {', '.join(opt.minari)}, evaluated {tests}"

    def new_agent(self, opt: Options) -> "Agent":
        from forward_models.data import minari_sets

        _, observation_space, action_space, spec = minari_sets.read(opt.minari, with_episodes=False)
        if spec is not None and not (opt.out and has_begun(named_folder(opt.out))):  # a saved run has its own
            settle.fill(opt, **_recorded_environment(view(opt, EnvOptions), spec, observation_space.shape))
        settle.fill(opt, atari=bool(opt.atari))
        return self._agent_for(opt, observation_space, action_space)

    def _agent_for(self, opt: Options, observation_space: "Space", action_space: "Space") -> "Agent":
        from framework.agent import Agent
        from framework.tasks.networks import new_bundle

        agent = Agent(new_bundle(opt, observation_space, action_space), opt)
        agent.actor.bind(observation_space, action_space)
        return agent

    def episodes(self, agent: "Agent") -> "HeldOut":
        """With an environment to play, none are held out."""
        from forward_models.data import minari_sets
        from forward_models.data.episodes import HeldOut

        episodes = minari_sets.read(agent.opt.minari).episodes
        if agent.opt.env:
            return HeldOut(episodes, [])
        if len(episodes) < 2:
            raise UsageError("one episode cannot serve both training and testing: record more, or give --env")
        return HeldOut([each for n, each in enumerate(episodes) if n % HELD_OUT], episodes[::HELD_OUT])

    def callbacks(self, agent: "Agent") -> Any:
        playing = Control().callbacks(agent)["forward_model_generator"] if agent.opt.env else None
        return {"forward_model_generator": partial(_generate, agent, playing, partial(self.episodes, agent))}


def _recorded_environment(opt: EnvOptions, spec: Any, shape: Any) -> Values:
    """Only by a registered id: a data set's entry points and wrappers would choose the code that runs."""
    import gymnasium as gym

    from forward_models.envs import atari
    from forward_models.envs.registry import spec_of
    from forward_models.user_code import import_module

    module, _, name = (opt.env or spec.id).rpartition(":")
    if not opt.env and (spec.additional_wrappers or module):
        raise UsageError(f"--minari: the episodes are of {spec.id} with wrappers or a module; make it with --env")
    if name != spec.id.rpartition(":")[2] or (module and hasattr(import_module(module, "--env"), name)):
        return {}  # another environment, or a factory
    if not opt.env and not spec_of(name):
        say(f"The episodes are of {name}, which is not registered. To evaluate in it, give --env MODULE:{name}.")
        return {}
    if wrappers := [wrapper.name for wrapper in spec.additional_wrappers]:
        warnings.warn(f"--env lacks the data's wrappers {', '.join(wrappers)}: add them in a factory", stacklevel=1)
    # --record stores the frames as the agent saw them.
    preprocessed = atari.is_atari(spec) and shape == atari.SHAPE if opt.atari is None else opt.atari
    replaced = "render_mode", *(atari.ARGUMENTS if preprocessed else ())
    kwargs = {key: value for key, value in spec.kwargs.items() if key not in replaced}
    has_limit = opt.max_episode_steps or spec.max_episode_steps
    if not has_limit and getattr(gym.registry.get(name), "max_episode_steps", None):
        kwargs["max_episode_steps"] = -1  # the data was gathered without the registered limit
    return {"env": name, "max_episode_steps": spec.max_episode_steps, "env_kwargs": kwargs, "atari": preprocessed}


def _generate(agent: "Agent", make_env: Any, read: Callable[[], "HeldOut"], context: None, partition: str) -> Any:
    from forward_models.data.episodes import FMEpisodes

    if partition == "test" and make_env:  # so a checkpoint can be tested without the data
        return make_env(context, partition)
    opt, data = view(agent.opt, ReplayOptions), read()
    if partition == "test":
        return FMEpisodes(data.test) if agent.rule.tests_on_records else data
    returns = [episode.total for episode in (*data.train, *data.test)]
    say(f"The {len(returns):,} recorded episodes have a mean return of {sum(returns) / len(returns):.4g}.")
    agent.actor.masked = agent.actor.masked or data.train[0].mask is not None
    model = FMEpisodes(data.train, opt.return_steps, opt.gamma)
    _fit_normalization(agent, opt, model)
    return model


def _fit_normalization(agent: "Agent", opt: ReplayOptions, model: Any) -> None:
    from framework.io.tensors import to_device
    from framework.learning.normalization import reward_moments

    rows = to_device(model.read(model.plan(0, 0, min(len(model), SCALING_ROWS))), agent.device)
    for scaling in agent.bundle.scaling.values() if opt.normalize_obs else ():
        scaling.observe(rows["s"])  # type: ignore[operator]
    if opt.normalize_reward:
        agent.bundle.reward_scaling.merge(reward_moments(rows["r"] / rows["steps"]))

"""The built-in job for recorded episodes."""

from typing import Any

from forward_models.data import minari_sets
from forward_models.data.episodes import FMEpisodes
from framework.agent import Agent
from framework.comm.ranks import say
from framework.config.options import Options
from framework.errors import UsageError
from framework.io.tensors import to_device
from framework.tasks import control

HELD_OUT = 10  # with no environment to play, every tenth episode is for the test pass
SCALING_ROWS = 100_000


class Offline:
    """The callback table. A checkpoint that plays an environment can be tested without the data."""

    def __init__(self, agent: Agent) -> None:
        self._agent, self._playing = agent, control.callbacks(agent) if agent.opt.env else None

    def forward_model_generator(self, context: None, partition: str) -> Any:
        if partition == "test" and self._playing:
            return self._playing["forward_model_generator"](context, partition)
        opt, bundle = self._agent.opt, self._agent.bundle
        episodes = minari_sets.read(opt.minari).episodes
        if partition == "train":
            mean = sum(episode.r.sum() for episode in episodes) / len(episodes)
            say(f"The {len(episodes):,} recorded episodes have a mean return of {mean:.4g}.")
        if not opt.env:
            if len(episodes) < 2:
                raise UsageError("one episode cannot serve both training and testing: record more, or give --env")
            episodes = [each for n, each in enumerate(episodes) if (n % HELD_OUT == 0) == (partition == "test")]
        model = FMEpisodes(episodes, opt.built_in("return_steps", 1), opt.gamma)
        if partition == "train" and opt.normalize_obs:
            s = to_device(model.read(model.plan(0, 0, min(len(model), SCALING_ROWS)))["s"], self._agent.device)
            for scaling in bundle.scaling.values():
                scaling.observe(s)  # type: ignore[operator]
        return model


callbacks = Offline


def new_agent(opt: Any) -> Agent:
    _, observation_space, action_space, spec = minari_sets.read(opt.minari, with_episodes=False)
    if spec is not None and not opt.env:
        # Only a registered id: a data set's entry points and wrappers would choose the code that runs.
        if spec.additional_wrappers or ":" in spec.id:
            raise UsageError(f"--minari: the episodes are of {spec.id} with wrappers or a module; make it with --env")
        kwargs = {name: value for name, value in spec.kwargs.items() if name != "render_mode"}
        opt.env, opt.env_kwargs = spec.id, kwargs | opt.env_kwargs
        opt.max_episode_steps = opt.max_episode_steps or spec.max_episode_steps
    if not opt.env and opt.optim != "supervised":
        raise UsageError(f"--optim {opt.optim} is tested by playing, and the data set names no environment: give --env")
    agent = Agent(control.new_bundle(opt, observation_space, action_space), opt)
    agent.actor.bind(observation_space, action_space)
    return agent


def introduction(opt: Options) -> str:
    return f"Training {opt.optim} on {', '.join(opt.minari)}."

"""Adds the `state()` of a PettingZoo environment to each agent's observation, for the critic."""

from typing import Any

from gymnasium import Space, spaces

from forward_models.envs.multi_agent import is_multi_agent
from forward_models.protocol import ForwardModelError

STATE, OWN = "state", "observation"


class WithState:
    """An observation that is no Dict goes under the key OWN."""

    def __init__(self, env: Any) -> None:
        if not (is_multi_agent(env) and isinstance(getattr(env, "state_space", None), Space)):
            raise ForwardModelError(
                "--critic_state needs a PettingZoo environment with state() and state_space. "
                "With one agent, put the state into a Dict observation, and give --actor_keys"
            )
        self._env, self.unwrapped = env, getattr(env, "unwrapped", env)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def _is_dict(self, agent: Any) -> bool:
        return isinstance(self._env.observation_space(agent), spaces.Dict)

    def observation_space(self, agent: Any) -> spaces.Dict:
        own = self._env.observation_space(agent)
        parts = dict(own.spaces) if self._is_dict(agent) else {OWN: own}
        if STATE in parts:
            raise ForwardModelError(f"the observation already has the key {STATE!r}: use --actor_keys instead")
        return spaces.Dict(parts | {STATE: self._env.state_space})

    def _added(self, observations: dict[Any, Any]) -> dict[Any, Any]:
        state = {STATE: self._env.state()}
        return {
            agent: {**(obs if self._is_dict(agent) else {OWN: obs}), **state} for agent, obs in observations.items()
        }

    def reset(self, seed: int | None = None) -> tuple[Any, Any]:
        observations, infos = self._env.reset(seed=seed)
        return self._added(observations), infos

    def step(self, actions: Any) -> tuple[Any, ...]:
        observations, *rest = self._env.step(actions)
        return self._added(observations), *rest

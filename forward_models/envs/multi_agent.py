"""PettingZoo's parallel environments. A pool steps whole games, and the agent sees a row for each possible agent."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import optree
from gymnasium import Space, spaces
from gymnasium.vector.utils import batch_space

from forward_models.envs.base import Environments, Step
from forward_models.envs.checks import Checks, Fault
from forward_models.envs.orders import Order
from forward_models.protocol import ForwardModelError
from forward_models.spaces import category_sizes, is_composite, same_space, space_tree, split_action


def is_multi_agent(env: Any) -> bool:
    return callable(getattr(env, "observation_space", None)) and callable(getattr(env, "action_space", None))


def shared_space(env: Any, kind: str) -> Space:
    first, *others = env.possible_agents
    space_tree(space := getattr(env, kind)(first))
    for agent in others:
        space_tree(theirs := getattr(env, kind)(agent))
        if not same_space(space, theirs):
            raise ForwardModelError(
                f"agents share one policy, so they need one {kind}: {first} has {space}, but {agent} has {theirs}. "
                "SuperSuit's pad_observations_v0 and pad_action_space_v0 make them alike"
            )
    return space


class JointEnv(gym.Env):
    """All agents as one environment, whose reward is their mean. `extras` has the step of each."""

    def __init__(self, model: Any) -> None:
        if hasattr(model, "agent_iter"):
            raise ForwardModelError(
                "these agents take turns, so they learn by self-play: use --optim ppo, and in a script give the "
                "environment to rl.make_agent. If they can all act at once, its parallel_env suits every algorithm"
            )
        if not getattr(model, "possible_agents", None):
            raise ForwardModelError("a PettingZoo environment must list its possible_agents")
        self.model, self.agents = model, list(model.possible_agents)
        self.agent_spaces = shared_space(model, "observation_space"), shared_space(model, "action_space")
        count, width = len(self.agents), sum(category_sizes(self.agent_spaces[1]) or ())
        parts = {"obs": batch_space(self.agent_spaces[0], count), "present": spaces.MultiBinary(count)}
        self.observation_space = spaces.Dict(parts | ({"mask": spaces.MultiBinary((count, width))} if width else {}))
        self.action_space = spaces.Box(-np.inf, np.inf, (count,))  # it stands for a row of any kind for each agent
        self.metadata, self.render_mode = dict(getattr(model, "metadata", {})), getattr(model, "render_mode", None)
        self.extras: dict[str, np.ndarray] = {}
        self._checks, self._all_legal = Checks(*self.agent_spaces, ()), np.ones(width, bool)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        observations, infos = self.model.reset(seed=seed)
        self._latest, self._present, self._gone = dict[Any, Any](), list(self.model.agents), set[Any]()
        if not self.model.agents:
            raise Fault("an episode has begun without agents")
        return self._look(observations, infos, ()), {}

    def _look(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any], acted: Sequence[Any]) -> Any:
        present, masks = self._present, {}
        for agent in dict.fromkeys([*acted, *present]):
            if agent not in observations or agent not in self.agents:
                raise Fault(f"the agent {agent!r} must have an observation, and be one of possible_agents")
            self._latest[agent] = obs = self._checks.observation(observations[agent])
            given = infos.get(agent, {}).get("action_mask", self._checks.mask_in(obs))
            leaves = agent not in present and (given is None or not np.any(given))
            masks[agent] = None if leaves else self._checks.mask(given)
        filler = next(iter(self._latest.values()))  # for an agent that has yet to join; its action is not used
        rows = [self._latest.get(agent, filler) for agent in self.agents]
        joint = {"obs": optree.tree_map(lambda *parts: np.array(parts), *rows)}
        joint["present"] = np.array([agent in present for agent in self.agents])
        if len(self._all_legal):
            joint["mask"] = np.array(
                [self._all_legal if masks.get(each) is None else masks[each] for each in self.agents]
            )
        return joint

    def step(self, actions: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        space, acting = self.agent_spaces[1], self._present
        given = actions.tolist() if isinstance(space, spaces.Discrete) else actions
        given = [split_action(space, action) for action in given] if is_composite(space) else given
        chosen = {agent: action for agent, action in zip(self.agents, given, strict=True) if agent in acting}
        observations, rewards, terminations, truncations, infos = self.model.step(chosen)
        # An environment may forget to take them off its list.
        self._gone = {agent for agent in self._gone if agent in self.model.agents}
        self._gone |= {agent for agent in acting if terminations.get(agent) or truncations.get(agent)}
        self._present = [agent for agent in self.model.agents if agent not in self._gone]
        joint = self._look(observations, infos, acting)
        r = np.array([self._checks.reward(rewards.get(agent, 0.0)) for agent in self.agents])
        terminated, truncated = (
            np.array([bool(ends.get(agent)) for agent in self.agents]) for ends in (terminations, truncations)
        )
        self.extras = {"r": r, "terminated": terminated, "truncated": truncated | ~joint["present"]}
        return joint, float(r.mean()), not self._present, False, {str(agent): infos[agent] for agent in infos}

    def render(self) -> Any:
        return self.model.render()

    def close(self) -> None:
        self.model.close()


class AgentRows(Environments):
    """A pool of JointEnvs. The row of an agent that is not in the game holds no transition."""

    saves_between_episodes = True

    def __init__(self, games: Environments, first: JointEnv) -> None:
        self._games, self.name, self.count, self.agents = games, games.name, games.count, len(first.agents)
        self.observation_space, self.action_space = first.agent_spaces
        self.has_time_limit, self.render_fps = games.has_time_limit, games.render_fps
        self.renders_itself = games.renders_itself

    def _by_agent(self, joint: Any) -> tuple[Any, Any, np.ndarray]:
        rows: Any = optree.tree_map(lambda array: array.reshape(self.rows, *array.shape[2:]), joint)
        return rows["obs"], rows["mask"] != 0 if "mask" in rows else None, rows["present"] != 0

    def _look(self) -> None:
        self.obs, self.mask, self._present = self._by_agent(self._games.obs)

    @property
    def present(self) -> np.ndarray:
        return self._present

    def reset(self, seeds: Sequence[int]) -> None:
        self._games.reset(seeds)
        self._look()

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        game = self._games.step(actions.reshape(self.count, self.agents, *actions.shape[1:]), active)
        valid, over = self._present & game.valid.repeat(self.agents), game.terminated | game.truncated
        r, terminated, truncated = (game.extras[name].ravel() for name in ("r", "terminated", "truncated"))
        s_next, mask_next, _ = self._by_agent(game.s_next)
        self._look()
        truncated = (truncated | over.repeat(self.agents)) & ~terminated
        return Step(valid, r, terminated, truncated, s_next, mask_next, (), {}, game)

    def state_dict(self) -> Any:
        return self._games.state_dict()

    def restore(self, saved: Any, orders: Sequence[Order] = ()) -> bool:
        if restored := self._games.restore(saved, orders):
            self._look()
        return restored

    def obey(self, order: Order) -> list[Any]:
        return self._games.obey(order)

    def orders_in_log(self) -> int:
        return self._games.orders_in_log()

    def has_stale_copies(self) -> bool:
        return self._games.has_stale_copies()

    def render(self) -> Any:
        return self._games.render()

    def close(self) -> None:
        self._games.close()

"""The built-in job for environments."""

from collections.abc import Set
from functools import partial
from typing import TYPE_CHECKING, Any

from framework.comm.ranks import own_rank
from framework.config.defaults import Data, Values
from framework.config.experience import ControlOptions, EnvOptions, NetworkOptions, WorkerOptions
from framework.config.options import Options, view
from framework.errors import UsageError, require_extra
from framework.tasks.recipes import ATARI_NETWORK, RECIPES
from framework.tasks.task import Task
from framework.updates import rules_for

if TYPE_CHECKING:
    from bundles import Bundle
    from framework.agent import Agent


class Control(Task):
    name = "environment"
    title = "an environment"
    source = "env"
    data = Data.ENVIRONMENT
    groups = (EnvOptions, ControlOptions, NetworkOptions, WorkerOptions)
    usual_rule = "ppo"
    recipes = RECIPES

    def defaults(self, asked: Values) -> Values:
        module, _, name = (asked.get("env") or "").rpartition(":")
        is_id = bool(name) and not (module and name.isidentifier())
        atari = asked.get("atari")
        if atari is None:
            atari = is_id and _is_standard_atari(asked["env"], asked.get("env_kwargs", {}))
        return {"nthread": 0, "vector_env": is_id, "atari": atari} | (ATARI_NETWORK if atari else {})

    def implied(self, values: Values, decided: Set[str], start: Values) -> Values:
        if values["atari"] and "atari" in decided and not values["env"]:
            raise UsageError("--atari needs --env, the id of the game")
        found: dict[str, Any] = {}
        if values.get("her"):
            found |= {"return_steps": 1, "eps_repeat": 1}
        if values["atari"] and values.get("critic_alpha") and not start:
            found["shared_model"] = False
        return found

    def completed(self, values: Values) -> Values:
        if not values["asynchronous"]:
            if rules_for(self.data)[values["optim"]].defaults.get("asynchronous"):
                raise UsageError(
                    f"--optim {values['optim']} is always asynchronous; its synchronous form is actor_critic"
                )
            if values["num_workers"]:
                raise UsageError("--num_workers needs --asynchronous; --nthread gives threads that step environments")
        return {}

    def describe(self, opt: Options) -> str:
        if not opt.env:
            return "the script's own environment"
        if opt.atari:
            return f"the environment {opt.env}, with the standard preprocessing"
        if _is_standard_atari(opt.env, opt.env_kwargs):
            return f"the environment {opt.env}, from raw frames; --atari would apply the standard preprocessing"
        return f"the environment {opt.env}"

    def new_agent(self, opt: Options) -> "Agent":
        from framework.io import checkpoints
        from framework.tasks.agents import make_agent

        agent = make_agent(_env_name(opt), opt)
        if opt.init_from and not (opt.resume or own_rank() or agent.actor.codec.discrete):
            saved = checkpoints.load(opt.init_from, "options", "models")
            if (kind := saved["options"].get("clone_for")) and not agent.bundle.fits(
                "policy", saved["models"]["policy"]
            ):
                raise UsageError(
                    f"{opt.init_from} was cloned with --clone_for {kind}, and does not fit this policy of {opt.optim}"
                )
        return agent

    def callbacks(self, agent: "Agent") -> Any:
        opt, name = view(agent.opt, EnvOptions), _env_name(agent.opt)
        kwargs = dict(opt.env_kwargs)
        if opt.render and opt.video:
            raise UsageError("--render and --video exclude each other")
        if opt.render or opt.video:
            if ":" not in name:
                require_extra("video", "--render" if opt.render else "--video", "pygame")
            kwargs["render_mode"] = "human" if opt.render else "rgb_array"
        return {"forward_model_generator": partial(_generate, name, kwargs, opt.max_episode_steps, opt.atari)}

    def named_bundle(self, opt: Options, checkpoint: Values) -> "Bundle":
        from bundles import Bundle
        from forward_models import spaces
        from framework.tasks.networks import new_bundle

        observation_space, action_space = map(spaces.rebuild, checkpoint["actor"]["spaces"])
        models = new_bundle(opt, observation_space, action_space).models
        return Bundle({key: model for key, model in models.items() if key in checkpoint["models"]} or models)


def _env_name(opt: Options) -> str:
    if not opt.env:
        raise UsageError(f"--optim {opt.optim} needs an environment, such as --env CartPole-v1")
    return opt.env


def _is_standard_atari(env: str, kwargs: Values) -> bool:
    from forward_models.envs import atari, registry

    module, _, name = env.rpartition(":")
    plain = module in ("", "ale_py") and atari.ARGUMENTS.keys().isdisjoint(kwargs)
    return plain and atari.is_atari(registry.spec_of(name))


def _generate(name: str, kwargs: dict[str, Any], limit: int | None, atari: bool, context: None, partition: str) -> Any:
    from forward_models.envs.make import make_env

    return make_env(name, kwargs, limit, atari)

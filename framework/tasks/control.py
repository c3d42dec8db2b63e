"""The built-in job for environments."""

from collections.abc import Set
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from framework.comm.ranks import own_rank
from framework.config.defaults import Data, Values
from framework.config.experience import ControlOptions, EnvOptions, NetworkOptions, WorkerOptions
from framework.config.options import Options, view
from framework.errors import UsageError
from framework.tasks.recipes import ATARI_NETWORK, RECIPES
from framework.tasks.task import Task
from framework.updates import rules_for

if TYPE_CHECKING:
    from bundles import Bundle
    from framework.agent import Agent

LONGEST_WARMUP = 5000
# A policy that has learned from the data must not be led astray by critics that have seen nothing else yet.
GOING_ONLINE = {"eps_start": None, "eps_repeat": 1, "critic_warmup": 1000, "bc_weight": 0.4, "bc_fade": 50_000}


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
        if values.get("prefill") and values["init_from"]:
            found |= GOING_ONLINE
        if not decided.isdisjoint({"eps_start", "eps_repeat", "eps_fraction"}):
            found["eps_if_sparse"] = False
        is_unasked = values["encoder"] and "normalize_reward" not in decided  # an encoder gets everything raw
        if (is_unasked or values.get("normalize_reward") is False) and "critic" not in start:
            found["critic"] = "plain"
        if values["optim"] == "sac" and values["total_steps"] and not values["init_from"]:
            # It learns so quickly that its policy would settle on whatever a few random steps suggest.
            found["warmup"] = min(max(values["total_steps"] // 20, values["warmup"]), LONGEST_WARMUP)
        if values["atari"] and values.get("critic_alpha") and not start:
            found["shared_model"] = False
        return found

    def completed(self, values: Values) -> Values:
        if not values["episodes"]:
            _check_without_evaluation(values, rules_for(self.data)[values["optim"]].stream)
        if not values["asynchronous"]:
            if rules_for(self.data)[values["optim"]].defaults.get("asynchronous"):
                raise UsageError(
                    f"--optim {values['optim']} is always asynchronous; its synchronous form is actor_critic"
                )
            if values["num_workers"]:
                raise UsageError("--num_workers needs --asynchronous; --nthread gives threads that step environments")
        return {}

    def restored(self, saved: Values, changes: Values) -> Values:
        """What a command says of the environment beats the run's held-out one."""
        named = changes.get("env_kwargs", {})
        kwargs = {key: value for key, value in saved["test_env_kwargs"].items() if key not in named}
        if changes.get("env", saved["env"]) != saved["env"]:
            return {**saved, "test_env": None, "test_env_kwargs": {}}
        return {**saved, "test_env_kwargs": kwargs if changes.get("test_env") in (None, saved["test_env"]) else {}}

    def describe(self, opt: Options) -> str:
        if not opt.env:
            return "the script's own environment"
        parts = [f"the environment {opt.env}"]
        if opt.atari:
            parts.append("with the standard preprocessing")
        elif _is_standard_atari(opt.env, opt.env_kwargs):
            parts.append("from raw frames; --atari would apply the standard preprocessing")
        if opt.test_env or opt.test_env_kwargs:
            arguments = f" with {opt.test_env_kwargs}" if opt.test_env_kwargs else ""
            parts.append(f"evaluated in {opt.test_env or opt.env}{arguments}")
        return ", ".join(parts)

    def new_agent(self, opt: Options) -> "Agent":
        return _new_agent(_env_name(opt), opt)

    def callbacks(self, agent: "Agent") -> Any:
        from framework.streams.named_envs import NamedEnvs

        return {"forward_model_generator": NamedEnvs(_env_name(agent.opt), view(agent.opt, EnvOptions))}

    def agent_and_callbacks(self, opt: Options, cleanup: ExitStack) -> tuple["Agent", Any]:
        """A rig may be opened only once, so the instance that shows its spaces goes on to train."""
        from framework.streams.named_envs import NamedEnvs

        if opt.episodes or opt.nprocess or opt.seeds:
            return super().agent_and_callbacks(opt, cleanup)
        envs = NamedEnvs(_env_name(opt), view(opt, EnvOptions))
        envs.ready.append(envs(None, "train"))
        cleanup.callback(envs.close_unused)
        return _new_agent(envs.ready[0], opt), {"forward_model_generator": envs}

    def named_bundle(self, opt: Options, checkpoint: Values) -> "Bundle":
        from bundles import Bundle
        from forward_models import spaces
        from framework.tasks.networks import new_bundle

        observation_space, action_space = map(spaces.rebuild, checkpoint["actor"]["spaces"])
        models = new_bundle(opt, observation_space, action_space).models
        return Bundle({key: model for key, model in models.items() if key in checkpoint["models"]} or models)


def _new_agent(env: Any, opt: Options) -> "Agent":
    from framework.io import checkpoints
    from framework.tasks.agents import make_agent

    agent = make_agent(env, opt)
    if opt.init_from and not (opt.resume or own_rank() or agent.actor.codec.discrete):
        saved = checkpoints.load(opt.init_from, "options", "models")
        if (kind := saved["options"].get("clone_for")) and not agent.bundle.fits("policy", saved["models"]["policy"]):
            raise UsageError(
                f"{opt.init_from} was cloned with --clone_for {kind}, and does not fit this policy of {opt.optim}"
            )
    return agent


def _check_without_evaluation(values: Values, stream: str) -> None:
    if values["test_env"] or values["test_env_kwargs"]:
        raise UsageError("--episodes 0 evaluates nothing, so it excludes --test_env and --test_env_kwargs")
    if values["total_steps"] and (values["asynchronous"] or stream == "episodes"):
        cause = "asynchronous workers run ahead" if values["asynchronous"] else f"{values['optim']} ends its episodes"
        raise UsageError(f"--episodes 0 takes no step beyond --total_steps, but {cause}: use ppo, or --max_seconds")


def _env_name(opt: Options) -> str:
    if not opt.env:
        raise UsageError(f"--optim {opt.optim} needs an environment, such as --env CartPole-v1")
    return opt.env


def _is_standard_atari(env: str, kwargs: Values) -> bool:
    from forward_models.envs import atari, registry

    module, _, name = env.rpartition(":")
    plain = module in ("", "ale_py") and atari.ARGUMENTS.keys().isdisjoint(kwargs)
    return plain and atari.is_atari(registry.spec_of(name))

"""The built-in job for environments."""

from collections.abc import Set
from functools import partial
from typing import TYPE_CHECKING, Any

from framework.comm.ranks import own_rank
from framework.config.experience import ControlOptions, EnvOptions, NetworkOptions, WorkerOptions
from framework.config.options import Options, view
from framework.errors import UsageError, require_extra
from framework.tasks.recipes import ATARI_NETWORK, ON_ENVIRONMENTS, Q_NETWORK, RECIPES, WITH_HINDSIGHT
from framework.tasks.task import Task, Values
from framework.updates import RULES, rule_entry

if TYPE_CHECKING:
    from bundles import Bundle
    from framework.agent import Agent


class Control(Task):
    source, recipes = "env", RECIPES
    rules = tuple(rule for rule in RULES if rule not in ("supervised", "alphazero"))
    groups: tuple[type, ...] = (EnvOptions, ControlOptions, NetworkOptions, WorkerOptions)

    def claims(self, values: Values) -> bool:
        return True

    def default_rule(self, values: Values) -> str:
        return "q_learning" if values.get("actor") == "q" and values.get("sampling") != "replay" else "ppo"

    def defaults(self, rule: str, values: Values, recipe: Values) -> list[Values]:
        return [ON_ENVIRONMENTS, rule_entry(rule).defaults, recipe or rule_entry(rule).robust]

    def implied(self, values: Values, decided: Set[str], start: Values, by_command: bool) -> Values:
        """A script or a factory may change its environments after making them, so theirs stay as they are."""
        module, _, name = (values["env"] or "").rpartition(":")
        by_id = by_command and bool(name) and not (module and name.isidentifier())
        found: dict[str, Any] = {"vector_env": by_id} | (WITH_HINDSIGHT if values.get("her") else {})
        own_models = module and (values["model_name"] or values.get("encoder"))  # they may be meant for raw frames
        open_choice = by_id and not (own_models or values["init_from"] or "atari" in decided)
        if values.get("atari") and "atari" in decided and not name:
            raise UsageError("--atari needs --env: it does not wrap the environments of your own generator")
        if values.get("atari") or (open_choice and _is_standard_atari(values["env"], values["env_kwargs"])):
            found |= {"atari": True} if values["recipe"] or start else ATARI_NETWORK
            found |= {"shared_model": False} if values.get("critic_alpha") and not start else {}
        elif by_command and not (values["recipe"] or values["init_from"] or values["model_name"]):
            found |= Q_NETWORK  # not in a script, which may load saved weights into its new networks
        return found

    def complete(self, opt: Options) -> None:
        if not (workers := view(opt, WorkerOptions)).asynchronous:
            if rule_entry(opt.optim).defaults.get("asynchronous"):
                raise UsageError(f"--optim {opt.optim} is always asynchronous; its synchronous form is actor_critic")
            if workers.num_workers:
                raise UsageError("--num_workers needs --asynchronous; --nthread gives threads that step environments")

    def introduction(self, opt: Options) -> str:
        how = ", with the standard preprocessing" if view(opt, EnvOptions).atari else ""
        if not how and _is_standard_atari(_env_name(opt), opt.env_kwargs):
            how = ", from raw frames; --atari would apply the standard preprocessing"
        return f"Training {opt.optim} on {_env_name(opt)}{how}."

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
        from framework.tasks.agents import new_bundle

        models = new_bundle(opt, *map(spaces.rebuild, checkpoint["actor"]["spaces"])).models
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

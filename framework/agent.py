"""The Agent: a Bundle with its update rule, its learner and its policy. It works with or without the engine."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, Literal, overload

import torch
from torch import Tensor

from bundles import Bundle
from bundles.blueprints import blueprint
from bundles.modules import has_lazy
from bundles.mps import guard_batch_norms
from bundles.precision import has_bfloat16
from forward_models.envs import normalizers
from framework.acting import distributions
from framework.acting.actor import Actor
from framework.acting.policy import Episode, EpisodeValues, Policy
from framework.capture.compiler import Compiler
from framework.comm.devices import device_for
from framework.config import settle
from framework.config.defaults import Fact, Facts
from framework.config.experience import EnvOptions
from framework.config.flags import Trait
from framework.config.options import Options, names_with, origin_of, view
from framework.config.run import DeviceOptions
from framework.config.stored import stored
from framework.errors import UsageError
from framework.io import checkpoints
from framework.io.tensors import to_device
from framework.learning.learner import Learner
from framework.learning.metrics import Metrics
from framework.learning.optimizers import Optimizers
from framework.learning.terms import FIRST_COUNTED, Term
from framework.learning.transfer import copy_models
from framework.updates import rule_of
from framework.updates.extra_loss import ExtraLoss
from framework.updates.rule import Rule

EXPORTED = ("options", "models", "crits", "reward_scaling", "actor")  # the parts of `Agent.export`
Update = Callable[["Agent", dict[str, Any]], Mapping[str, Any] | None]


class Agent:
    """Trains the models of `bundle` with the algorithm and the options in `opt`, and chooses actions with them.

    `optim(agent, sample)` is an update rule of your own. It replaces the algorithm's update, and gets the same batches.
    `optimizer(parameters)` and `scheduler(optimizer)` make a torch optimizer and a learning rate scheduler, which
    replace those of the flags. Each may also be the object itself, or a dict that has one for each model's name.
    """

    def __init__(
        self, bundle: Bundle, opt: Options, optim: Update | None = None, *, optimizer: Any = None, scheduler: Any = None
    ) -> None:
        if not isinstance(bundle, Bundle):
            raise UsageError('bundle must be a Bundle, such as rl.Bundle(models={"policy": model})')
        if hasattr(optim, "zero_grad") and hasattr(optim, "step"):
            raise UsageError("optim= is an update rule: give a torch optimizer as optimizer=")
        if optim is not None and not callable(optim):
            raise UsageError("optim must be a function of (agent, sample); name an algorithm in parse_options")
        self.bundle, self.opt, self.optim = bundle, opt, optim
        self._facts = self._own_facts()
        self.time_limit: int | None = None  # of its environment's episodes, or 0 if that declares none
        settle.fill_defaults(opt, self._facts)
        (rule := rule_of(opt)).complete_bundle(bundle, opt)
        self.device = device_for(opt, bundle)
        bundle.to(self.device).train().zero_grad()
        guard_batch_norms(bundle, self.device)
        bundle.uses_bfloat16 = self._wants_bfloat16(opt)
        continuous = getattr(distributions, rule.continuous) if rule.continuous else None
        self.actor = Actor(bundle, opt, self.device, continuous, rule.discrete)
        self.policy: Policy = pkgutil.resolve_name(f"framework.acting.{rule.policy}")(self.actor)
        self.use_learner(Learner(bundle, Optimizers(bundle, opt, optimizer, scheduler), {}))
        self._checked, self._first_batch = optim is not None, True
        self.latest_metrics = Metrics()
        self.settle()

    @property
    def training(self) -> bool:
        return self.bundle.training

    @property
    def has_own_models(self) -> bool:
        return not all(map(blueprint, self.bundle.models.values()))

    def _wants_bfloat16(self, opt: Options) -> bool:
        """The networks of board games decide for themselves."""
        if (asked := view(opt, DeviceOptions).bfloat16) is not None:
            return asked
        return bool(view(opt, EnvOptions).atari) and not self.has_own_models and has_bfloat16(self.device)

    def _own_facts(self) -> dict[Fact, bool]:
        """A model keeps the units that it was made for, or that it has learned in."""
        bundle, own = self.bundle, self.has_own_models
        scales_inputs = any(scaling.fitted for scaling in bundle.scaling.values())
        return {
            Fact.RAW_OBSERVATIONS: own or (bundle.has_learned and not scales_inputs),
            Fact.RAW_REWARDS: own or (bundle.has_learned and not bundle.reward_scaling.fitted),
            Fact.OWN_RULE: self.optim is not None,
        }

    @property
    def awaits_spaces(self) -> bool:
        return settle.awaits_more(self.opt, self._facts)

    def settle(self, facts: Facts | None = None) -> None:
        """Have the defaults filled in that depend on this agent, and on the `facts` of its environment."""
        self._facts |= {**(facts or {}), Fact.OWN_OPTIMIZER: self.learner.optimizers.are_all_own}
        settle.fill_defaults(self.opt, self._facts)
        if self.time_limit is not None and not origin_of(self.opt).is_running:
            settle.fit_discount(self.opt, self.time_limit)
        self.learner.optimizers.configure(self.opt)

    def use_learner(self, learner: Learner) -> None:
        self.learner, self.optimizers = learner, learner.optimizers
        self.compiler = learner.compiler = Compiler(self.bundle, self.opt, self.device, learner.context)
        self.rule: Rule[Any] = rule_of(self.opt)(learner, self.actor)

    def adopt(self, opt: Options) -> None:
        """Go on under other options. Other optimizer settings start the optimizers afresh."""
        if opt.optim != self.opt.optim or (
            opt.device != self.opt.device and device_for(opt, self.bundle) != self.device
        ):
            raise UsageError("--optim and --device cannot differ from the agent's: make a new Agent of its bundle")
        if opt is not self.opt:
            self._facts |= self._own_facts()
        before = [
            settle.expected(self.opt, name) for name in names_with(opt, Trait.OPTIMIZER) if hasattr(self.opt, name)
        ]
        settle.fill_defaults(opt, self._facts)
        if before != [settle.expected(opt, name) for name in names_with(opt, Trait.OPTIMIZER)]:
            self.learner.optimizers = Optimizers(self.bundle, opt, *self.optimizers.brought)
        self.bundle.uses_bfloat16 = self._wants_bfloat16(opt)
        self.opt = self.actor.opt = opt
        self.use_learner(self.learner)
        self.settle()

    def check(self) -> None:
        """Refuse a bundle that the rule cannot train. One that only acts, such as an actor alone, never gets here."""
        if not self._checked:
            self.rule.check()
            self._checked = True
        if self.bundle.recurrent and (self.optim or not self.rule.takes_memory):
            raise UsageError(
                f"{'an update rule of your own' if self.optim else f'--optim {self.opt.optim}'} cannot train the "
                f"recurrent model {self.bundle.recurrent[0]!r}: ppo, actor_critic, a3c and impala can"
            )
        if self.bundle.metrics and (self.optim or not self.rule.gives_predictions):
            raise UsageError("metrics= needs the outputs of --optim supervised: with other algorithms, use state.log")

    def optimize(self, sample: Mapping[str, Any]) -> dict[str, Any]:
        """Run the algorithm on the batch `sample`, and return its metrics. In eval mode, no weights change."""
        if torch.is_grad_enabled() != self.bundle.training:
            with torch.set_grad_enabled(self.bundle.training):
                return Agent.optimize(self, sample)
        batch = to_device(sample if type(sample) is dict else dict(sample), self.device)
        if self._first_batch:
            self._prepare(batch)
        if self.bundle.training and not self.bundle.has_learned:
            self.bundle.has_learned = True
        if self.optimizers.modes.at_rest and self.bundle.training:
            self.optimizers.modes.wake()
        if self.optim is None:
            metrics: Any = self.rule.update(batch)
            if self.learner.extra_loss:
                metrics = self.learner.extra_loss.joined_with(metrics)
        else:
            if self.rule.stream != "records" and "a_model" not in batch:
                batch = self.actor.with_both_actions(batch)
            if self.bundle.training:
                metrics = self.compiler.call("your update rule", self.optim, self, batch)
            else:
                metrics = self.optim(self, batch)
        if metrics is None:
            return {}
        if not isinstance(metrics, Mapping):
            raise UsageError(f"an update rule must return a dict of metrics, not {type(metrics).__name__}")
        self.latest_metrics = Metrics.of(metrics)
        return self.latest_metrics

    def add_to_loss(self, functions: Sequence[Callable[["Agent", dict[str, Any]], Any]]) -> None:
        """The callbacks `extra_loss` of a run."""
        if functions and (self.optim or not self.rule.takes_extra_loss):
            rule = "an update rule of your own" if self.optim else f"--optim {self.opt.optim}"
            raise UsageError(f"extra_loss does not work with {rule}: add the term in your rule, or in a criterion")
        bound = [partial(function, self) for function in functions]
        self.learner.extra_loss = ExtraLoss(bound, self.bundle) if functions else None

    def estimate(self, rollout: Mapping[str, Any]) -> dict[str, Any]:
        """Return the rollout with PPO's estimates for each step: `log_prob`, `value`, `advantage` and `return`.

        Call it once for a rollout, before any update. The last three are in the units of the `value` model.
        """
        if not hasattr(self.rule, "estimate"):
            raise UsageError(f"agent.estimate needs the rollouts of --optim ppo, not {self.opt.optim}")
        return self.rule.estimate(to_device(dict(rollout), self.device))

    def _prepare(self, batch: dict[str, Any]) -> None:
        if self.awaits_spaces:  # outside a run, the batch is all that there is to go by
            continuous = isinstance(batch.get("a"), Tensor) and batch["a"].is_floating_point()
            unknown = dict.fromkeys([Fact.SEVERAL_AGENTS, Fact.COOPERATIVE, Fact.SHORT_EPISODES], False)
            self.settle({Fact.CONTINUOUS: continuous, **unknown})
        self.check()
        self._first_batch = "s" not in batch
        actor, stream = self.actor, self.rule.stream
        if "s" in batch and stream == "records" and actor.observation_shape is None:
            actor.infer_from(batch)
        if "s" in batch and stream == "replay" and has_lazy(self.bundle):  # no space has given the layers their shapes
            self.bundle.initialize_lazy(batch["s"], None if actor.codec.discrete else actor.codec.encode(batch["a"]))

    def update(self, loss: Tensor, *model_names: str, weight: Tensor | float | None = None) -> None:
        """Backpropagate `loss`, and step the optimizers of the named models, or all. In eval mode it does nothing.

        `weight` is the number of things that `loss` is the mean of, if those are not the rows of the batch. It decides
        how much the batch counts under `--accumulate` and among ranks.
        """
        if weight is None:
            self.learner.update(loss, *model_names)
        else:  # torch's mean of no labels is NaN, with a gradient of 0
            loss = loss.where(torch.as_tensor(weight, device=loss.device) != 0, 0)
            self.learner.update(loss, *model_names, slots={FIRST_COUNTED: Term(loss, weight)})

    def predict(self, obs: Any, mask: Any = None) -> Any:
        """Return the greedy action, or the output of a regression model.

        `obs` is one observation or a batch, as NumPy or torch, and the result has the same form. `mask` is true for the
        legal actions. A policy that has learned from a log also takes a row or a table by its column names.
        """
        return self._act(obs, mask, self.policy.with_sampling("max"))

    def sample(self, obs: Any, mask: Any = None) -> Any:
        """Return an action that explores as `--sampling`, `--eps` and `--T` say. The arguments are `predict`'s."""
        return self._act(obs, mask, self.policy)

    def _act(self, obs: Any, mask: Any, policy: Policy) -> Any:
        return self.actor.as_logged(self._answer(self.actor.for_policy(obs), mask, Episode(self.actor, policy)))

    def value(self, obs: Any, mask: Any = None) -> Any:
        """Return V(s), or the Q value of the greedy action, for unscaled rewards. The arguments are `predict`'s."""
        return self._answer(obs, mask, self.rule.value)

    def _answer(self, obs: Any, mask: Any, function: Callable[[Any, Tensor | None], Any]) -> Any:
        if self.bundle.recurrent:
            raise UsageError(
                "a recurrent agent needs its hidden state from one step to the next: call act = agent.start_episode() "
                'at each reset, and then act(obs). start_episode("sample") explores, and "value" gives values'
            )
        return self.actor.answer(obs, mask, function)

    def start_episode(self, method: Literal["predict", "sample", "value"] = "predict") -> Callable[..., Any]:
        """Return a function `act(obs, mask=None)` like that method, which keeps the hidden state for one episode."""
        if method not in ("predict", "sample", "value"):
            raise UsageError(f'start_episode takes "predict", "sample" or "value", not {method!r}')
        if method == "value":
            values = EpisodeValues(self.actor, self.policy) if self.bundle.recurrent else self.rule.value
            return lambda obs, mask=None: self.actor.answer(obs, mask, values)
        episode = Episode(self.actor, self.policy.with_sampling("max") if method == "predict" else self.policy)
        return lambda obs, mask=None: self.actor.as_logged(self.actor.answer(self.actor.for_policy(obs), mask, episode))

    def prepare_env(self, env: Any) -> Any:
        """Give the `NormalizeObservation` wrapper of `env` the training statistics, freeze them, and return `env`."""
        if self.actor.env_statistics is not None:
            normalizers.load(env, self.actor.env_statistics, frozen=True)
        return env

    def sync_target(self, tau: float = 1.0) -> None:
        """Update the target networks by Polyak averaging with the coefficient `tau`. At 1, they become copies."""
        self.learner.sync_target(tau)

    @overload
    def get_lr(self) -> dict[str, float]: ...
    @overload
    def get_lr(self, name: str) -> float: ...
    def get_lr(self, name: str | None = None) -> dict[str, float] | float:
        """Return the learning rate of the model `name` or, without a name, a dict of all learning rates."""
        return dict(self.optimizers.rates) if name is None else self.optimizers.rates[self._keys(name)[0]]

    def set_lr(self, lr: float, name: str | None = None) -> None:
        """Set the learning rate of the model `name`, or of all models, to `lr`."""
        if not 0 <= lr < float("inf"):
            raise UsageError(f"a learning rate must be finite and not negative, not {lr}")
        self.optimizers.rates.update(dict.fromkeys(self._keys(name), float(lr)))
        self.optimizers.set_by_user.update(self._keys(name))

    def reduce_lr(self, ratio: float, name: str | None = None) -> None:
        """Divide the learning rate of the model `name`, or of all models, by `ratio`."""
        if ratio < 1:
            raise UsageError(f"reduce_lr divides the learning rate, so its ratio must be 1 or more, not {ratio}")
        rates = self.optimizers.rates  # read once, since models may share an optimizer
        rates.update({key: rates[key] / ratio for key in self._keys(name)})

    def reset_optimizer(self, name: str | None = None) -> None:
        """Clear the optimizer state, such as momentum, of the model `name` or of all. The learning rate stays."""
        self.optimizers.reset(self._keys(name))

    def _keys(self, name: str | None) -> list[str]:
        return self.optimizers.keys([] if name is None else [name])

    def export(self, *model_names: str) -> dict[str, Any]:
        """The parts of a checkpoint that the named models, or all, need in order to act."""
        bundle = self.bundle
        keys = [bundle.key_of(name) for name in model_names] or list(bundle.models)
        with self.optimizers.tested_weights():
            models = bundle.export(dict.fromkeys([*keys, *map(bundle.source_of, keys)]))
            crits = {} if model_names else {name: crit.state_dict() for name, crit in bundle.crit_modules.items()}
            if self.optimizers.opt.ema is not None or self.optimizers.modes:
                models, crits = deepcopy((models, crits))
        return {
            "options": stored(self.opt),
            "models": models,
            "crits": crits,
            "reward_scaling": bundle.reward_scaling.state_dict(),
            "actor": self.actor.state_dict(),
        }

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Take on all of an `export`."""
        if missing := [key for key in self.bundle.trainable if key not in saved["models"]]:
            raise UsageError(f"the checkpoint has no model {missing[0]!r}, only {', '.join(saved['models'])}")
        self.optimizers.average.forget()
        self.bundle.restore(saved["models"])
        self.bundle.has_learned = True
        self.bundle.reward_scaling.load_state_dict(saved["reward_scaling"])
        for name, crit in self.bundle.crit_modules.items():
            if saved["crits"].get(name):
                crit.load_state_dict(saved["crits"][name])
        self.actor.load_state_dict(saved["actor"])

    def save(self, path: str | Path, *model_names: str) -> None:
        """Write the named models, or all, and their normalization statistics to `path`, for `load_agent` or `load`."""
        self.learner.check_finite(weights=True)
        checkpoints.save(Path(path), self.export(*model_names))

    def load(self, path: str | Path, *model_names: str) -> list[str]:
        """Copy the named models, or all that match in name and shape, from the checkpoint or run folder `path`.

        Their normalization statistics are copied too, and then stay fixed. It returns the names of the copied models.
        """
        parts = checkpoints.load(path, "models", "reward_scaling", "actor", "options")
        self.actor.check_start(parts["actor"], path)
        keys = copy_models(self.bundle, parts, model_names, vars(self.opt), path)
        self.optimizers.average.forget()
        self.actor.env_statistics = parts["actor"].get("env_statistics", self.actor.env_statistics)
        return keys

"""The lines with which a run says what was chosen for it."""

import torch
from torch import nn

from bundles.blueprints import blueprint
from bundles.outputs import output_names
from framework.agent import Agent
from framework.callbacks.best_checkpoint import BestCheckpointer
from framework.comm.devices import device_reason
from framework.config.experience import ControlOptions, ReplayOptions
from framework.config.games import TeacherOptions
from framework.config.options import chosen, origin_of, view
from framework.io import checkpoints


def opening_lines(agent: Agent, best: BestCheckpointer, processes: int) -> str:
    opt = agent.opt
    rows = {
        "job": origin_of(opt).job.describe(opt),
        "algorithm": _algorithm(agent),
        "optimizer": _optimizer(agent),
        "recipe": "none" if not opt.recipe else opt.recipe if chosen(opt, "recipe") else f"{opt.recipe}, by default",
        "network": _networks(agent),
        **_teacher(origin_of(opt).job.teacher_of(opt), view(opt, TeacherOptions)),
        "device": _device(agent, processes),
        "best by": _metric(best),
    }
    return "\n".join(f"{name + ':':11}{text}" for name, text in rows.items())


def starting_line(agent: Agent, source: str, copied: list[str]) -> str:
    """What --init_from has given. A model that was copied may have gained heads."""
    had = {name for key in checkpoints.load(source, "models")["models"] for name in output_names(key)}
    taken = [",".join(name for name in output_names(key) if name in had) or key for key in copied]
    fresh = [key for key in agent.bundle.trainable if key not in copied]
    fresh += [name for key in copied for name in output_names(key) if name not in had]
    return f"copied from {source}: {', '.join(taken)}; fresh: {', '.join(fresh) or 'none'}"


def _teacher(name: str | None, opt: TeacherOptions) -> dict[str, str]:
    if name is None:
        return {}
    shares = f"{opt.teacher_policy:.0%} of the policy's target and {opt.teacher_value:.0%} of the others"
    kept = f"in {opt.teacher_outputs}" if opt.teacher_outputs else "until the run stops"
    return {"teacher": f"{name} for {shares}; its outputs are kept {kept}"}


def _algorithm(agent: Agent) -> str:
    opt = agent.opt
    parts = [f"your own rule, on the batches of {opt.optim}" if agent.optim else opt.optim]
    if isinstance(agent.rule.opt, ControlOptions):
        parts.append(f"gamma {agent.rule.opt.gamma:g}")
    flags = {
        "observations": view(opt, ControlOptions).normalize_obs,
        "rewards": view(opt, ReplayOptions).normalize_reward,
    }
    if normalized := [name for name, on in flags.items() if on]:
        parts.append(f"normalized {' and '.join(normalized)}")
    return ", ".join(parts)


def _optimizer(agent: Agent) -> str:
    opt, own = agent.opt, agent.optimizers.own
    kinds = [f"your {each.kinds}" for each in own] + ([] if agent.optimizers.are_all_own else [opt.optimizer])
    rates = " and ".join(dict.fromkeys(f"{rate:g}" for rate in agent.get_lr().values()))
    has_schedule = len(agent.optimizers.schedulers) < len(agent.bundle.trainable)
    schedule = f", {opt.schedule} schedule" if has_schedule else ""
    return f"{', '.join(dict.fromkeys(kinds))}, learning rate {rates}{schedule}"


def _networks(agent: Agent) -> str:
    bundle, by_kind = agent.bundle, dict[str, list[str]]()
    for key in bundle.trainable:
        by_kind.setdefault(_kind(bundle.models[key]), []).append(key)
    weights = {weight for key in bundle.trainable for weight in bundle.models[key].parameters()}
    lazy = {weight for weight in weights if nn.parameter.is_lazy(weight)}
    size = f"{sum(weight.numel() for weight in weights - lazy):,} weights{', and lazy layers' if lazy else ''}"
    return "; ".join([*(f"{kind} for {' and '.join(keys)}" for kind, keys in by_kind.items()), size])


def _kind(model: nn.Module) -> str:
    if hasattr(model, "summary_of_layers"):
        return str(model.summary_of_layers)
    if (plan := blueprint(model)) is None:
        return f"your {type(model).__name__}"
    if "blocks" in plan:
        shape = f"{'mlp' if plan.get('flat') else 'resnet'}-{plan['blocks']}x{plan['channels']}"
        return f"{shape}-sym" if plan.get("symmetric") else shape
    return getattr(model, "moyo_name", f"a {plan['network'].partition('.')[2]}")


def _device(agent: Agent, processes: int) -> str:
    device = agent.device
    name = f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else str(device)
    many = f" in {processes} processes" if processes > 1 else ""
    compiled = "; compiled" if agent.opt.compile else ""
    return f"{name}{many}, {device_reason(agent.opt, device)}{compiled}"


def _metric(best: BestCheckpointer) -> str:
    if not best.has_tests:
        return "the latest weights, since there is no test set"
    if best.name is None:
        return "the first test metric of your rule; --loss names another"
    if not best.is_directed:
        return f"the test {best.name} of your rule"
    return f"the {'highest' if best.sign > 0 else 'lowest'} test {best.name}"

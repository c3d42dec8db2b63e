"""What `moyo evaluate` adds in an environment: the spread of the returns, and other policies on the same episodes."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from forward_models.user_code import import_module
from framework.agent import Agent
from framework.comm.ranks import say
from framework.config.experience import EnvOptions
from framework.config.options import view
from framework.errors import UsageError
from framework.io.terminal import printable
from framework.streams.named_envs import NamedEnvs
from framework.tasks.evaluation import RANDOM, Evaluation, evaluate
from framework.tasks.loading import load_agent


def baseline(name: str) -> Any:
    if name == RANDOM:
        return name
    if ":" in name and not Path(name).exists():
        module, _, function = name.partition(":")
        if not callable(found := getattr(import_module(module, "--against"), function, None)):
            raise UsageError(f"--against: module {module!r} has no function {function!r}")
        return found
    return load_agent(name)


def report(agent: Agent, ours: Evaluation, baselines: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    opt, against = view(agent.opt, EnvOptions), {}
    say(f"return: {ours}")
    make = partial(NamedEnvs(opt.env or "", opt), None, "test")
    for name, policy in baselines:
        theirs = evaluate(policy, make, episodes=opt.episodes, seed=ours.seed, max_episode_steps=opt.max_episode_steps)
        lead = ours - theirs
        say(f"{printable(name)}: {theirs}\n  the checkpoint's lead: {lead}")
        against[name] = {"return": theirs.mean, **theirs.summary(), "lead": lead.mean, "lead_interval": lead.interval}
    return ours.summary() | ({"against": against} if against else {})

"""Settles whether a run compiles."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from framework.agent import Agent
from framework.comm.devices import missing_for_compile
from framework.comm.ranks import say
from framework.config import settle
from framework.config.options import view
from framework.config.run import DeviceOptions, EpochOptions
from framework.errors import UsageError
from framework.streams.stream import Stream

# On two cores, compiling takes about a minute and saves about a millisecond for each call.
CALLS_THAT_REPAY, SECONDS_THAT_REPAY = 60_000, 300
ACTING_SHARE = 0.1  # of what an update's call saves


@contextmanager
def settled(agent: Agent, stream: Stream, resuming: bool) -> Iterator[None]:
    """For the length of a run, --compile is true or false, and is stored so."""
    opt, group = view(agent.opt, DeviceOptions), agent.learner.group
    wanted, missing = bool(opt.compile or opt.cuda_graphs), missing_for_compile(agent.device)
    if wanted and missing and not resuming:
        raise UsageError(f"--compile needs {missing}: install that, or add --no-compile")
    repays = wanted or (opt.compile is None and not missing and _repays(agent, stream))
    everywhere = group.total(repays) == group.size
    with ExitStack() as cleanup:
        if wanted and missing:
            say(f"The run was compiled, but this machine lacks {missing}. It continues eagerly, and is not bit-exact.")
        cleanup.enter_context(settle.compiling_or_not(agent.opt, not missing and (wanted or everywhere)))
        if wanted and not missing and agent.rule.stream in ("records", "self_play"):
            # Large models gain from compiled passes, even where the whole update cannot be captured.
            cleanup.enter_context(agent.bundle.compiled(opt.cuda_graphs and agent.device.type == "cuda"))
        yield


def _repays(agent: Agent, stream: Stream) -> bool:
    """It follows from the options alone, so the same command always makes the same choice."""
    opt = view(agent.opt, EpochOptions)
    if not (calls := stream.calls_per_sample()):
        return False
    budgets = [opt.total_steps, opt.maxepoch and opt.maxepoch * opt.epoch_size]
    samples = min((each for each in budgets if each), default=float("inf"))
    long_enough = (opt.max_seconds or SECONDS_THAT_REPAY) >= SECONDS_THAT_REPAY and opt.stop_at is None
    if not long_enough or samples * (calls.updates + ACTING_SHARE * calls.acting) < CALLS_THAT_REPAY:
        return False
    # Convolutions spend their time in kernels that compiling does not change.
    if agent.device.type == "cpu" and any(weight.ndim > 2 for weight in agent.bundle.parameters()):
        return False
    if agent.bundle.recurrent:  # unrolled, it takes several times as long to compile
        return False
    # A replay skips the user's own Python, which only the user should choose.
    return not agent.optim and agent.compiler.skips_no_users_code(agent.policy)

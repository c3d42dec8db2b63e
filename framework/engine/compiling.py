"""Settles whether a run compiles."""

from collections.abc import Iterator
from contextlib import contextmanager

from framework.agent import Agent
from framework.comm.devices import missing_for_compile
from framework.comm.ranks import say
from framework.config import settle
from framework.config.options import origin_of, view
from framework.config.run import DeviceOptions, EpochOptions
from framework.errors import UsageError
from framework.streams.stream import Stream

# On two cores, compiling takes about half a minute and saves about a millisecond for each call.
CALLS_THAT_REPAY, SECONDS_THAT_REPAY = 40_000, 300
ACTING_SHARE = 0.1  # of what an update's call saves
COMPILED_UNASKED = ("cpu", "cuda")  # Inductor is a prototype on other devices
COMPILES_CONVOLUTIONS = ("cuda",)  # on the CPU, they spend their time in kernels that compiling does not change


@contextmanager
def settled(agent: Agent, stream: Stream, resuming: bool) -> Iterator[None]:
    """For the length of a run, --compile is true or false, and is stored so."""
    opt, group = view(agent.opt, DeviceOptions), agent.learner.group
    wanted, missing = bool(opt.compile or opt.cuda_graphs), missing_for_compile(agent.device)
    if wanted and missing and not resuming:
        raise UsageError(f"--compile needs {missing}: install that, or add --no-compile")
    repays = wanted or (opt.compile is None and not missing and _repays(agent, stream))
    everywhere = group.total(repays) == group.size
    if wanted and missing:
        say(f"The run was compiled, but this machine lacks {missing}. It continues eagerly, and is not bit-exact.")
    with settle.compiling_or_not(agent.opt, not missing and (wanted or everywhere)):
        yield


def _is_long(agent: Agent, stream: Stream) -> bool:
    """It follows from the options alone, so the same command always makes the same choice."""
    opt = view(agent.opt, EpochOptions)
    if not (calls := stream.calls_per_sample()):
        return origin_of(agent.opt).job.repays_compiling(agent.opt)
    budgets = [opt.total_steps, opt.maxepoch and opt.maxepoch * opt.epoch_size]
    samples = min((each for each in budgets if each), default=float("inf"))
    long_enough = (opt.max_seconds or SECONDS_THAT_REPAY) >= SECONDS_THAT_REPAY and opt.stop_at is None
    return long_enough and samples * (calls.updates + ACTING_SHARE * calls.acting) >= CALLS_THAT_REPAY


def _repays(agent: Agent, stream: Stream) -> bool:
    if agent.device.type not in COMPILED_UNASKED or not _is_long(agent, stream):
        return False
    if agent.device.type not in COMPILES_CONVOLUTIONS and any(each.ndim > 2 for each in agent.bundle.parameters()):
        return False
    if agent.bundle.recurrent:  # unrolled, it takes several times as long to compile
        return False
    # A replay skips the user's own Python, which only the user should choose.
    return not (agent.optim or agent.learner.extra_loss) and agent.compiler.skips_no_users_code(agent.policy)

"""The second half of the resolver: it fills in the settings that had to wait for the agent, the spaces or the data.

No other part of the framework writes to `opt`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

from framework.config.defaults import Facts, Values
from framework.config.flags import Trait, merged_dict
from framework.config.options import Options, chosen, names_with, origin_of

SHORT_LIMIT = 100  # steps, from which on the defaults were tuned


def _write(opt: Options, values: Values) -> None:
    origin = origin_of(opt)
    for name, value in values.items():
        setattr(opt, name, value)
    opt._origin = origin  # for these are not the user's assignments


def _is_fillable(opt: Options, name: str) -> bool:
    origin = origin_of(opt)
    return name in origin.blank and (getattr(opt, name) is None or not (origin.is_running or chosen(opt, name)))


def fill(opt: Options, **found: Any) -> None:
    """Give values to the flags that were left at None. A dict goes under the one that is there.

    When a script uses its options again, for another agent or other data, they are filled in anew.
    """
    filled = {name: value for name, value in found.items() if _is_fillable(opt, name)}
    dicts = {name: merged_dict(value, getattr(opt, name)) for name, value in found.items() if isinstance(value, dict)}
    _write(opt, filled | dicts)
    opt._origin = origin_of(opt)._replace(unchosen={**origin_of(opt).unchosen, **filled})


def fit_discount(opt: Options, time_limit: int) -> None:
    """Lower the default discount under a short time limit. A limit of 0 stands for none.

    A critic looks past a time limit. With a much longer horizon, its values rest on states that it never sees.
    """
    origin = origin_of(opt)
    if "gamma" not in origin.unchosen or chosen(opt, "gamma") or opt.gamma is None:
        return
    fitted, usual = origin.unfitted.get("gamma", (None, None))
    usual = usual if opt.gamma == fitted else opt.gamma
    gamma = min(usual, 1 - 1 / time_limit) if 0 < time_limit < SHORT_LIMIT and usual < 1 else usual
    _write(opt, {"gamma": gamma})
    opt._origin = origin._replace(unchosen={**origin.unchosen, "gamma": gamma}, unfitted={"gamma": (gamma, usual)})


def fill_defaults(opt: Options, facts: Facts) -> None:
    """Those that depend on no other facts than these."""
    defaults = origin_of(opt).open_defaults
    fill(opt, **{name: default.value(facts) for name, default in defaults.items() if default.is_known(facts)})


def awaits_more(opt: Options, facts: Facts) -> bool:
    return not all(default.is_known(facts) for default in origin_of(opt).open_defaults.values())


def expected(opt: Options, name: str) -> Any:
    """The value of a flag or, while it is open, the one that it most likely gets."""
    defaults, value = origin_of(opt).open_defaults, getattr(opt, name)
    return defaults[name].usual if value is None and name in defaults else value


def allow_sample(opt: Options, use_sample: Callable[[Options], None]) -> None:
    opt._origin = origin_of(opt)._replace(use_sample=use_sample)


def allow_self_play(opt: Options, use_self_play: Callable[[Options], None]) -> None:
    opt._origin = origin_of(opt)._replace(use_self_play=use_self_play)


def keep_job(opt: Options) -> None:
    """Once the data is known, asking for a data set no longer names one."""
    opt._origin = origin_of(opt)._replace(use_sample=None)


def change_job(opt: Options, other: Options) -> None:
    """Make `opt` the `other` options, except for the script's own flags and for what it has assigned."""
    assigned = origin_of(opt).assigned
    kept = {name: getattr(opt, name) for name in (*assigned, *names_with(opt, Trait.SCRIPT))}
    opt.__class__, opt._origin = type(other), origin_of(other)._replace(assigned=assigned)
    vars(opt).clear()
    _write(opt, vars(other) | kept)


@contextmanager
def running(opt: Options) -> Iterator[None]:
    """A callback may make another agent with these options, such as a teacher, and that must change none."""
    opt._origin = origin_of(opt)._replace(is_running=True)
    try:
        yield
    finally:
        opt._origin = origin_of(opt)._replace(is_running=False)


@contextmanager
def compiling_or_not(opt: Options, compiles: bool) -> Iterator[None]:
    """Whether a run compiles depends on its agent and its machine, so the answer lasts only as long as the run."""
    before = {"compile": opt.compile, "cuda_graphs": opt.cuda_graphs}
    _write(opt, {"compile": compiles, "cuda_graphs": opt.cuda_graphs and compiles})
    try:
        yield
    finally:
        _write(opt, before)


def for_worker(opt: Options, workers: int) -> Options:
    """A copy with a share of the epoch, so that what a stream logs once an epoch arrives as often."""
    share = copy(opt)
    share._origin = origin_of(opt)._replace(open_defaults={})
    _write(share, {"epoch_size": -(-opt.epoch_size // workers)})
    return share


def follow_callbacks(opt: Options, changes: Values) -> None:
    """Repeat what the user's callbacks have set: on another rank, or before the run was resumed."""
    _write(opt, changes)

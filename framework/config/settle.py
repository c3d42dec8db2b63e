"""The second half of the resolver: it fills in the settings that had to wait for the agent, the spaces or the data.

No other part of the framework writes to `opt`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

from framework.config.defaults import Facts, Values
from framework.config.flags import merged_dict
from framework.config.options import Options, chosen, origin_of


def _write(opt: Options, values: Values) -> None:
    for name, value in values.items():
        setattr(opt, name, value)


def _is_fillable(opt: Options, name: str) -> bool:
    return name in origin_of(opt).blank and (getattr(opt, name) is None or not chosen(opt, name))


def fill(opt: Options, **found: Any) -> None:
    """Give values to the flags that were left at None. A dict goes under the one that is there.

    When a script uses its options again, for another agent or other data, they are filled in anew.
    """
    filled = {name: value for name, value in found.items() if _is_fillable(opt, name)}
    dicts = {name: merged_dict(value, getattr(opt, name)) for name, value in found.items() if isinstance(value, dict)}
    _write(opt, filled | dicts)
    opt._origin = origin_of(opt)._replace(unchosen={**origin_of(opt).unchosen, **filled})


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


def keep_job(opt: Options) -> None:
    """Once the data is known, asking for a data set no longer names one."""
    opt._origin = origin_of(opt)._replace(use_sample=None)


def change_job(opt: Options, first: Values, other: Options) -> None:
    """Make `opt` the `other` options, except for what the script has assigned since it had its `first` values."""
    unchosen = origin_of(opt).unchosen
    before = {**first, **unchosen}
    assigned = {name: value for name, value in vars(opt).items() if name not in before or value is not before[name]}
    opt.__class__, opt._origin = type(other), origin_of(other)
    _write(opt, vars(other) | assigned)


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

"""The flags of `moyo sweep`. This module stays free of torch, for `--help`."""

from dataclasses import dataclass

from framework.config.flags import flag


@dataclass
class SweepOptions:
    """The search (any other flag goes to each trial, as to `moyo train`)."""

    out: str | None = flag(None, "the folder of the sweep")
    resume: bool = flag(False, "continue the sweep in --out, or start it if it has not begun")
    space: str | None = flag(None, "the values to try, as JSON or a TOML file; the algorithm's by default")
    keep: tuple[str, ...] = flag((), "leave these flags of the space as they are given")
    trials: int | None = flag(None, "the number of trials; 30 without --sweep_seconds", gt=0)
    sweep_seconds: float | None = flag(None, "start no trial after this many seconds", gt=0)
    parallel: int | None = flag(None, "trials at once; by default one for each core, or each GPU", gt=0, le=1024)
    prune: bool = flag(True, "stop a trial that is worse than the median of those before it")
    final_seeds: int = flag(3, "fresh seeds on which the winner then meets the settings as given", ge=0, le=1024)
    script: str | None = flag(None, "a script to run in place of `moyo train`, which calls parse_options()")
    seed: int = flag(0, "seeds the search and the trials", ge=0, lt=2**31)

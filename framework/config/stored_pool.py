"""Up to 0.2.0, `--self_play` set a Go network against a pool of opponents. Such a run goes on as `--game go`."""

from typing import Any

from framework.config.defaults import Values

HAD_POOL = "had_pool"  # in the origin of options that were upgraded, until the run saves again
_GONE = (
    *("self_play", "pool_size", "opening_moves", "env", "env_kwargs", "nprocess", "vector_env", "atari"),
    *("max_episode_steps", "info_keys", "csv", "video", "record", "render", "replace"),
)


def upgraded_options(values: Values) -> dict[str, Any]:
    kept = {name: value for name, value in values.items() if name not in _GONE} | {"game": "go", "simulations": 0}
    if kept["optim"] == "ppo":  # so the starting network stays in the bundle as it is, and has no say
        kept |= {"magnet_weight": 0.0, "magnet_rate": 0.0, "barrier_weight": 0.0}
    if kept["loss"] == "return":
        kept["loss"] = "win_percent"
    return kept


def upgraded_training(saved: Values) -> dict[str, Any]:
    """One rank's. The pool and the games under way are dropped, and the best score was against another opponent."""
    upgraded = {
        **saved,
        "stream": {"length": None},
        "tables": saved["tables"][1:] if _has_pool(saved) else saved["tables"],
    }
    upgraded["state"] = {**saved["state"], "best": None, "passes_without_best": 0}
    upgraded.pop("test", None)
    return upgraded


def _has_pool(saved: Values) -> bool:
    """It was the first table, unless a script brought its own opponent."""
    return bool(saved["tables"]) and isinstance(saved["tables"][0], list)

"""Tuned defaults. A value may be a function of the other settings."""

from typing import Any

from framework.errors import UsageError, suggestion

RECIPES: dict[str, dict[str, Any]] = {
    "small": {
        "optim": "supervised",
        "model_name": "resnet-3x32",
        "data_augmentation": True,
        "optimizer": "adamw",
        "alpha": 0.005,
        "schedule": "linear",
        "batchsize": 64,
        "epoch_size": 32_000,
        "epoch_size_test": 12_800,
        "maxepoch": 4,
    },
    "darkforest": {
        "optim": "supervised",
        "model_name": "model-12-parallel-384-n-output-bn",
        "datasource": "kgs",
        "feature_type": "extended",
        "userank": True,
        "nstep": 3,
        "optimizer": "sgd",
        "alpha": 0.1,
        "schedule": "plateau",
        "minlr": 1e-5,
        "batchsize": 256,
        "nthread": 8,
        "num_forward_models": 4096,
        "epoch_size": 12_800,
        "epoch_size_test": 128_000,
        "loss": "policy",
        "intermediate_step": lambda values: max(values["epoch_size"] // values["batchsize"] // 10, 1),
    },
}


def named_recipe(name: str) -> dict[str, Any]:
    if name not in RECIPES:
        hint = suggestion(name, RECIPES) or f"; use one of {', '.join(RECIPES)}"
        raise UsageError(f"unknown --recipe {name!r}{hint}")
    return RECIPES[name]


def default_recipe(rule: str, env: str | None) -> dict[str, Any]:
    return RECIPES["small"]

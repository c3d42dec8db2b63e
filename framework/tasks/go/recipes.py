"""Tuned defaults for Go. A value may be a function of the other settings."""

from typing import Any

KATAGO = "katago"  # a --model_name, and its recipe
KATAGO_SELF_PLAY = {"optimizer": "adamw", "alpha": 3e-5}  # its norms are fixed, and the usual rates would wreck it
KEPT_VALUES = {"value_weight": 4.0, "ownership_weight": 20.0}  # so that they follow a teacher closely
OWN_TEACHER = {"teacher_policy": 0.0, "teacher_every": 4}  # to stay where they are, they need few reminders
RECIPES: dict[str, dict[str, Any]] = {
    "small": {
        "optim": "supervised",
        "model_name": "resnet-3x32",
        "data_augmentation": True,
        "optimizer": "adamw",
        "alpha": 0.008,
        "schedule": "linear",
        "batchsize": 64,
        "epoch_size": 32_000,
        "epoch_size_test": 12_800,
        "maxepoch": 4,
    },
    "go-cpu": {
        "optim": "supervised",
        "model_name": "resnet-4x48-sym",
        "feature_type": "tactical",
        "data_augmentation": True,
        "optimizer": "muon",
        "alpha": 0.008,
        "schedule": "linear",
        "batchsize": 64,
        "num_forward_models": 32_768,  # or a short run would see the games of one window only
        "epoch_size": 128_000,
        "epoch_size_test": 6400,
        "maxepoch": 4,
    },
    "go-gpu": {
        "optim": "supervised",
        "model_name": "resnet-12x192",
        "feature_type": "tactical",
        "userank": True,
        "data_augmentation": True,
        "optimizer": "muon",
        "alpha": 0.002,
        "weight_decay": 0.05,
        "schedule": "linear",
        "batchsize": 1024,
        "nthread": 8,
        "num_forward_models": 32_768,
        "epoch_size": 2_048_000,
        "epoch_size_test": 128_000,
        "maxepoch": 20,
    },
    KATAGO: {
        "optim": "supervised",
        "freeze": 0.5,
        "optimizer": "muon",
        "alpha": 4e-4,
        "schedule": "linear",
        "batchsize": 32,
        "nthread": 0,
        "num_forward_models": 32_768,
        "epoch_size": 32_000,
        "epoch_size_test": 1600,
        "maxepoch": 2,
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
OWN_GAMES = ("go-cpu", "go-gpu")  # the recipes that a user's data set gets by default
POLICY_PLAY = {
    "board_size": 9,
    "model_name": "resnet-4x48-sym",
    "feature_type": "tactical",
    "total_steps": 500_000,
    "epoch_size": 100_000,
    "episodes": 256,
    "gae_lambda": 0.97,
    "optimizer": "muon",
    "alpha": 1.5e-3,
    "T": 0.6,  # at 1, a policy gains mostly by growing sharper, which does nothing for its best move
}
ALPHAZERO = {
    "board_size": 9,
    "model_name": "resnet-4x48-sym",
    "feature_type": "tactical",
    "with_value": True,
    "replay_capacity": 50_000,
    "num_forward_models": 128,
    "opening_moves": 4,
    "td_lambda": 0.96,  # its games are long
    "alpha": 3e-3,
}

# What go-gpu needs: its activations for each position in bfloat16, with a third to spare, and all else.
GPU_BYTES_A_SAMPLE, GPU_BYTES = 9 * 2**20, 2**30


def recipe_for(device_name: str) -> dict[str, Any]:
    """The default for a user's own games. On a smaller card, several batches make up one step of go-gpu's size."""
    import torch

    from bundles.precision import has_bfloat16
    from framework.comm.devices import choose_device

    if (device := choose_device(device_name)).type != "cuda":
        return RECIPES["go-cpu"] | {"recipe": "go-cpu"}
    room = torch.cuda.get_device_properties(device).total_memory - GPU_BYTES
    whole = size = RECIPES["go-gpu"]["batchsize"]
    while size > 16 and size * GPU_BYTES_A_SAMPLE * (1 if has_bfloat16(device) else 2) > room:
        size //= 2
    fitted = {"batchsize": size, "accumulate": lambda values: whole // size if values["batchsize"] == size else 1}
    return RECIPES["go-gpu"] | fitted | {"recipe": "go-gpu"}

"""Tuned defaults. A value may be a function of the other settings."""

from typing import Any

from framework.errors import UsageError, suggestion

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
        "compile": True,
        "nthread": 8,
        "num_forward_models": 32_768,
        "epoch_size": 2_048_000,
        "epoch_size_test": 128_000,
        "maxepoch": 20,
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
    # The settings of the PPO paper for MuJoCo, with its 2,048 steps a rollout spread over 8 environments.
    "mujoco": {
        "optim": "ppo",
        "total_steps": 1_000_000,
        "epoch_size": 50_000,
        "num_forward_models": 8,
        "rollout_length": 256,
        "batchsize": 64,
        "alpha": 3e-4,
        "optimizer_eps": 1e-5,
        "schedule": "constant",
    },
    "minatar": {
        "optim": "ppo",
        "total_steps": 500_000,
        "epoch_size": 50_000,
        "episodes": 32,
        "num_forward_models": 32,
        "rollout_length": 64,
        "ppo_epochs": 3,
        "alpha": 2e-3,
        "entropy_weight": 0.01,
        "hidden_sizes": (128,),
        "activation": "relu",
        "shared_model": True,
    },
}

ON_ENVIRONMENTS = {"sampling": "random", "nthread": 0}
# For any rule, then by rule.
OFFLINE: dict[str, dict[str, Any]] = {
    "any": {
        "sampling": "replay",
        "batchsize": 256,
        "hidden_sizes": (128, 128),
        "normalize_obs": True,
        "num_forward_models": 10,
        "total_steps": 2_560_000,
        "epoch_size": 256_000,
        "warmup": 0,
    },
    "supervised": {"total_steps": 512_000, "epoch_size": 128_000, "schedule": "linear"},
    "td3": {"bc_weight": 0.4},
}
SELF_PLAY: dict[str, dict[str, Any]] = {
    "any": {
        "board_size": 9,
        "model_name": "resnet-4x48-sym",
        "feature_type": "tactical",
        "num_forward_models": 64,
        "total_steps": 500_000,
        "epoch_size": 100_000,
        "episodes": 256,
        "info_keys": ("win_percent",),
        "gamma": 1.0,
        "optimizer": "muon",
        "alpha": 1.5e-3,
        "T": 0.6,  # at 1, a policy gains mostly by growing sharper, which does nothing for its best move
        "normalize_obs": False,
        "normalize_reward": False,
        "bfloat16": False,  # it acts in float32, and must learn about the policy that acted
    },
    "ppo": {"rollout_length": 64, "batchsize": 512, "ppo_epochs": 1, "gae_lambda": 0.97},
    "policy_gradient": {"batchsize": 512},
}

# Ten episodes often all reach the cap by luck, and no later checkpoint could then count as better.
_CARTPOLE_Q: dict[str, Any] = {"total_steps": 60_000, "epoch_size": 3000, "episodes": 48}
_CARTPOLE_Q |= {"gamma": 0.995, "return_steps": 8, "normalize_obs": True}  # the cart drifts off only slowly
_SHORT = {"total_steps": 12_000, "epoch_size": 1500}
_QUICK = {"alpha": 5e-3, "return_steps": 3, "tau": 0.05, "warmup": 500}
# Changes to a rule's own defaults, for tasks that it was tuned on.
BY_TASK: dict[tuple[str, str], dict[str, Any]] = {
    ("CartPole-v1", "ppo"): {"total_steps": 80_000},
    ("CartPole-v1", "q_learning"): _CARTPOLE_Q,
    ("CartPole-v1", "double_q_learning"): _CARTPOLE_Q,
    ("Pendulum-v1", "ppo"): {"gamma": 0.95},
    ("Pendulum-v1", "ddpg"): {**_SHORT, "gamma": 0.98},
    ("Pendulum-v1", "td3"): {**_SHORT, "gamma": 0.98, "tau": 0.02},
    ("Pendulum-v1", "sac"): {**_SHORT, **_QUICK, "gamma": 0.98, "total_steps": 9000},
    ("Pendulum-v1", "cacla"): {"total_steps": 60_000, "epoch_size": 5000},
}


def named_recipe(name: str) -> dict[str, Any]:
    if name not in RECIPES:
        hint = suggestion(name, RECIPES) or f"; use one of {', '.join(RECIPES)}"
        raise UsageError(f"unknown --recipe {name!r}{hint}")
    return RECIPES[name]


def go_recipe(device: str) -> str:
    """The one for a user's own games."""
    from framework.io.tensors import choose_device  # it brings in torch

    return "go-gpu" if choose_device(device).type == "cuda" else "go-cpu"

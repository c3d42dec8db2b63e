"""Tuned defaults for environments and recorded episodes."""

from typing import Any

ATARI_NETWORK = {"atari": True, "hidden_sizes": (512,), "activation": "relu", "shared_model": True}
Q_NETWORK = {"dueling": True, "layer_norm": True}
WITH_HINDSIGHT = {"return_steps": 1, "eps_repeat": 1}
_ATARI = {**ATARI_NETWORK, "total_steps": 10_000_000, "epoch_size": 250_000}
# Ten episodes often all reach the cap by luck, and no later checkpoint could then count as better.
_CARTPOLE_Q: dict[str, Any] = {"total_steps": 60_000, "epoch_size": 3000, "episodes": 48}
_CARTPOLE_Q |= {"gamma": 0.995, "return_steps": 8, "normalize_obs": True}  # the cart drifts off only slowly
_SHORT = {"total_steps": 12_000, "epoch_size": 1500, "gamma": 0.98}
_QUICK = {"total_steps": 9000, "alpha": 5e-3, "return_steps": 3, "tau": 0.05, "warmup": 500}
RECIPES: dict[str, dict[str, Any]] = {
    "plain": {"normalize_obs": False, "normalize_reward": False, "return_steps": 1},
    "cartpole-ppo": {"optim": "ppo", "total_steps": 80_000},
    "cartpole-dqn": {"optim": "q_learning", **_CARTPOLE_Q},
    "cartpole-double-dqn": {"optim": "double_q_learning", **_CARTPOLE_Q},
    "pendulum-ppo": {"optim": "ppo", "gamma": 0.95},
    "pendulum-ddpg": {"optim": "ddpg", **_SHORT},
    "pendulum-td3": {"optim": "td3", **_SHORT, "tau": 0.02},
    "pendulum-sac": {"optim": "sac", **_SHORT, **_QUICK},
    "pendulum-cacla": {"optim": "cacla", "total_steps": 60_000, "epoch_size": 5000},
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
    # RL Baselines3 Zoo's settings for Atari, except that PPO's clip has no schedule and DQN is double.
    "atari": {
        **_ATARI,
        "optim": "ppo",
        "num_forward_models": 8,
        "ppo_epochs": 4,
        "alpha": 2.5e-4,
        "optimizer_eps": 1e-5,
        "clip": 0.1,
        "entropy_weight": 0.01,
        "normalize_reward": False,
    },
    "atari-dqn": {
        **_ATARI,
        "optim": "double_q_learning",
        "num_forward_models": 4,
        "batchsize": 32,
        "alpha": 1e-4,
        "schedule": "constant",
        "warmup": 100_000,
        "return_steps": 1,
        "target_interval": 250,
        "eps": 0.01,
        "eps_fraction": 0.1,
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

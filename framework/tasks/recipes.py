"""Settings for particular environments. A recipe changes what it names, and the rest keep the algorithm's defaults."""

from typing import Any

ATARI_NETWORK = {
    "hidden_sizes": (512,),
    "activation": "relu",
    "shared_model": True,
    "dueling": False,
    "layer_norm": False,
}
# For any algorithm, which takes those of these flags that it has.
PLAIN = {
    "normalize_obs": False,
    "normalize_reward": False,
    "initial_temperature": 1.0,
    "return_steps": 1,
    "eps_repeat": 1,
    "dueling": False,
    "layer_norm": False,
    "critic": "plain",
}
_ATARI = {"atari": True, "total_steps": 10_000_000, "epoch_size": 250_000, "gamma": 0.99, "normalize_reward": False}
# Ten episodes often all reach the cap by luck, and no later checkpoint could then count as better.
_CARTPOLE_Q: dict[str, Any] = {"total_steps": 60_000, "epoch_size": 3000, "episodes": 48}
_CARTPOLE_Q |= {"gamma": 0.995, "return_steps": 8}  # the cart drifts off only slowly
_SHORT = {"total_steps": 12_000, "epoch_size": 1500, "gamma": 0.98}
_QUICK: dict[str, Any] = {"total_steps": 9000, "alpha": 5e-3, "tau": 0.05, "warmup": 500}
_QUICK |= {"critic": "plain", "hidden_sizes": (128, 128), "opt_interval": 1, "initial_temperature": 0.03}
_QUICK |= {"eps": 0.05, "eps_fraction": 0.1, "eps_if_sparse": False}
RECIPES: dict[str, dict[str, Any]] = {
    "plain": PLAIN,
    "cartpole-ppo": {"optim": "ppo", "total_steps": 80_000},
    "cartpole-dqn": {"optim": "q_learning", **_CARTPOLE_Q},
    "cartpole-double-dqn": {"optim": "double_q_learning", **_CARTPOLE_Q},
    "pendulum-ppo": {
        "optim": "ppo",
        "gamma": 0.95,
        "gae_lambda": 0.95,
        "rollout_length": 128,
        "initial_std": 1.0,
        "alpha": 1e-3,
    },
    "pendulum-ddpg": {"optim": "ddpg", **_SHORT},
    "pendulum-td3": {"optim": "td3", **_SHORT},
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
        "gamma": 0.99,
        "gae_lambda": 0.95,
        "initial_std": 1.0,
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
        "eps_repeat": 1,
        "normalize_obs": False,
    },
    "minatar": {
        "optim": "ppo",
        "total_steps": 500_000,
        "epoch_size": 50_000,
        "episodes": 32,
        "num_forward_models": 32,
        "rollout_length": 64,
        "ppo_epochs": 3,
        "gamma": 0.99,
        "alpha": 2e-3,
        "entropy_weight": 0.01,
        "hidden_sizes": (128,),
        "activation": "relu",
        "shared_model": True,
    },
}

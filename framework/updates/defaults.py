"""Each rule's defaults for the flags that other parts declare. None of them depends on the environment's id."""

from typing import Any

Values = dict[str, Any]

Q_LEARNING: Values = {
    "actor": "q",
    "sampling": "max",
    "total_steps": 100_000,
    "epoch_size": 5000,
    "num_forward_models": 8,
    "hidden_sizes": (128, 128),
    "alpha": 1e-3,
    "schedule": "linear",
    "max_grad_norm": 10.0,
    "opt_interval": 4,
    "return_steps": 3,
    "target_interval": 100,
    "eps": 0.05,
    "eps_start": 1.0,
}
DETERMINISTIC: Values = {
    "total_steps": 100_000,
    "epoch_size": 5000,
    "num_forward_models": 4,
    "hidden_sizes": (128, 128),
    "tau": 0.01,
}
CACLA: Values = {
    "total_steps": 200_000,
    "epoch_size": 10_000,
    "num_forward_models": 8,
    "gamma": 0.95,
    "schedule": "linear",
    "alpha": 1e-3,
    "critic_alpha": 3e-3,
    "replay_capacity": 20_000,
    "warmup": 2000,
    "opt_interval": 8,
    "action_noise": 0.5,
    "normalize_obs": True,
}
POLICY_GRADIENT: Values = {
    "total_steps": 300_000,
    "epoch_size": 15_000,
    "num_forward_models": 8,
    "activation": "tanh",
    "alpha": 5e-3,
    "schedule": "linear",
}
_ON_ROLLOUTS: Values = {
    "num_forward_models": 16,
    "activation": "tanh",
    "schedule": "linear",
    "max_grad_norm": 0.5,
    "normalize_obs": True,
    "normalize_reward": True,
}
ACTOR_CRITIC: Values = {
    **_ON_ROLLOUTS,
    "total_steps": 300_000,
    "epoch_size": 15_000,
    "rollout_length": 16,
    "gae_lambda": 1.0,
    "alpha": 2e-3,
}
ASYNCHRONOUS: Values = ACTOR_CRITIC | {"asynchronous": True}
PPO: Values = _ON_ROLLOUTS | {"total_steps": 200_000, "epoch_size": 10_000, "alpha": 1e-3}
ALPHAZERO: Values = {
    "sampling": "random",
    "total_steps": 500_000,
    "epoch_size": 100_000,
    "num_forward_models": 256,
    "optimizer": "muon",
    "alpha": 4e-3,
    "weight_decay": 0.02,
    "schedule": "linear",
}

# In an environment, a run without a recipe adds these, which were tuned over many tasks at once.
_NORMALIZED: Values = {"normalize_obs": True, "normalize_reward": True, "normalize_interval": 256}
ROBUST_Q: Values = _NORMALIZED | {"return_steps": 4, "eps_repeat": 32, "eps": 0.02, "eps_fraction": 0.1}
# Random actions never end: a policy that has learned to avoid a risky state would otherwise never try it again.
_EXPLORING: Values = {"eps_repeat": 64, "eps_start": 1.0, "eps": 0.05, "eps_fraction": 0.1}
ROBUST_DETERMINISTIC: Values = _NORMALIZED | _EXPLORING | {"return_steps": 3, "tau": 0.02}
ROBUST_SAC: Values = ROBUST_DETERMINISTIC | {"initial_temperature": 0.03}
ROBUST_PPO: Values = {"gamma": 0.997}
# Under wide noise, a policy settles for whatever gait survives that noise.
CONTINUOUS_PPO: Values = {"initial_std": 0.5, "gamma": 0.99, "gae_lambda": 0.92, "rollout_length": 32, "alpha": 7e-4}
# The other agents' actions are noise in each one's return, and each agent adds its own steps to a rollout.
MULTI_AGENT_PPO: Values = {"gamma": 0.95, "rollout_length": 32}
# Normalization changes what a model is given and what it must return, so it is no default for the user's own.
UNNORMALIZED: Values = {"normalize_obs": False, "normalize_reward": False, "initial_temperature": 1.0}

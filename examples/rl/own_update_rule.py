"""An update rule of one's own: soft Q-learning, whose target has a soft maximum in place of DQN's hard one."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import torch

import framework as rl


@dataclass
class Flags:
    """Soft Q-learning."""

    softness: float = 0.1


def soft_q(agent: rl.Agent, sample: dict[str, Any]) -> dict[str, Any]:
    opt, bundle = agent.opt, agent.bundle
    with torch.no_grad():
        next_value = opt.softness * (bundle.output("fix_q", sample["s_next"]) / opt.softness).logsumexp(1)
        target = sample["r"] + opt.gamma ** sample["steps"] * ~sample["terminated"] * next_value
    q = bundle.output("q", sample["s"]).gather(1, sample["a"][:, None]).squeeze(1)
    loss = torch.nn.functional.smooth_l1_loss(q, target)
    agent.update(loss, "q")
    agent.sync_target(opt.tau)
    return {"q": loss}


# --optim still chooses the batches (here a replay buffer), the default models and the exploration.
opt = rl.parse_options(env="CartPole-v1", recipe="cartpole-dqn", tau=0.01, stop_at=475, extra=Flags)
agent = rl.make_agent(opt.env, opt, optim=soft_q)
rl.run_rl(agent, {"forward_model_generator": lambda context, partition: gym.make(opt.env, **opt.env_kwargs)}, opt)

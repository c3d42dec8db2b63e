"""A simulator of one's own, with legal actions: Nim against an opponent who plays perfectly."""

from typing import Any

import numpy as np
from gymnasium import spaces

import framework as rl


class Nim:
    """Take one to three stones. Whoever takes the last one wins."""

    observation_space = spaces.Discrete(16)
    action_space = spaces.Discrete(3, start=1)

    def reset(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.stones = self.random.choice([n for n in range(1, 16) if n % 4])  # the piles that can be won

    def get_curr_state_rep(self) -> int:
        return self.stones

    def get_actions(self) -> range:
        return range(1, min(self.stones, 3) + 1)

    def forward(self, action: int) -> dict[str, Any]:
        self.stones -= action
        if self.stones == 0:
            return {"r": 1.0, "terminated": True}
        self.stones -= self.stones % 4 or self.random.integers(1, 4)
        return {"r": -1.0 if self.stones == 0 else 0.0, "terminated": self.stones == 0}


opt = rl.parse_options(optim="double_dqn", total_steps=6000, epoch_size=2000, return_steps=1, episodes=50)
agent = rl.make_agent(Nim(), opt)
rl.run_rl(agent, {"forward_model_generator": lambda context, partition: Nim()}, opt)
print("From 13, 14 and 15 stones it takes", agent.predict([13, 14, 15]))

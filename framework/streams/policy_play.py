"""Fresh games of a policy against itself, for the rules on rollouts. No game lasts from one update to the next."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from framework.acting import trajectories
from framework.config.experience import ControlOptions, EpisodeOptions, RolloutOptions
from framework.config.options import view
from framework.config.run import DeviceOptions
from framework.io.tensors import to_device
from framework.streams import sizes
from framework.streams.games import GameStream
from framework.streams.stream import Batch

FIRST_GAMES = 8  # which show how long games are


class PolicyPlay(GameStream):
    """[--rollout_length, columns]: each player's episodes, end to end and cut into columns."""

    def open(self, make: Callable[[], Any]) -> None:
        super().open(make)
        self._games = view(self.state.opt, DeviceOptions).num_forward_models or 1
        self._length: float | None = None  # of the latest games
        row = 4 * math.prod(self.game.observation_shape) + self.game.num_actions
        sizes.require(4 * row * self._wanted(), "num_forward_models", self._games)

    def _wanted(self) -> int:
        """Moves for one update, on this rank."""
        return view(self.state.opt, RolloutOptions).rollout_length * -(-self._games // self.group.size)

    def _arranged(self, steps: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """All ranks need the same number of rows, to take the same number of gradient steps."""
        length = view(self.state.opt, RolloutOptions).rollout_length
        columns = min(self.group.gather(len(steps["a"]) // length))
        cut = {name: part[: columns * length].reshape(columns, length, *part.shape[1:]) for name, part in steps.items()}
        return {name: np.ascontiguousarray(part.swapaxes(0, 1)) for name, part in cut.items()}

    def batches(self) -> Iterator[Batch]:
        while self.epoch_goes_on():
            rounds = self._play()
            if not self.game.is_duel:
                self.scale_values(np.concatenate([games.to_come for games in rounds]))
            steps = {name: np.concatenate([games.steps[name] for games in rounds]) for name in rounds[0].steps}
            yield to_device(self._arranged(steps), self.agent.device), self.group.total(len(steps["a"]))

    def _play(self) -> list[trajectories.Games]:
        random = np.random.default_rng([self.run.seed, self.state.rank, self.state.samples])
        temperature, missing, rounds = view(self.state.opt, ControlOptions).T, self._wanted(), []
        while missing > 0:
            enough = FIRST_GAMES if self._length is None else max(math.ceil(missing / self._length), FIRST_GAMES)
            count = min(enough, -(-self._games // self.group.size))
            rounds.append(games := trajectories.play(self.game, self.network, count, temperature, random))
            missing, self._length = missing - len(games.steps["a"]), float(games.lengths.mean())
            self.log_games(games.returns, games.lengths)
        return rounds

    def state_dict(self) -> dict[str, Any]:
        return {"length": self._length}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self._length = saved["length"]


class PolicyEpisodes(PolicyPlay):
    """[steps, 1], for a rule whose returns need whole episodes."""

    def _wanted(self) -> int:
        return len(self.group.part(view(self.state.opt, EpisodeOptions).batchsize))

    def _arranged(self, steps: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: part[:, None] for name, part in steps.items()}

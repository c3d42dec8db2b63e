"""DarkForest's method with an extra head, which predicts the stones that will be on the board 20 moves later."""

import numpy as np
from torch import Tensor, nn

import framework as rl
from bundles import NextMoves
from forward_models import IndexedDataset, Record
from forward_models.go import FMGo


class Network(nn.Module):
    def __init__(self, planes: int, steps: int) -> None:
        super().__init__()
        layers = [(nn.Conv2d(width, 32, 3, padding=1), nn.ReLU(), nn.BatchNorm2d(32)) for width in (planes, 32, 32)]
        self.trunk = nn.Sequential(*sum(layers, ()))
        self.policy, self.later = nn.Conv2d(32, steps, 3, padding=1), nn.Conv2d(32, 1, 1)

    def forward(self, s: Tensor) -> tuple[Tensor, Tensor]:
        features = self.trunk(s)
        return self.policy(features).flatten(2), self.later(features).squeeze(1).tanh()


def later(record: Record, ply: int) -> np.ndarray:
    """1 for the mover's stones and -1 for the opponent's, as the record has them. FMGo turns them with the planes."""
    sign = -1.0 if record.state(ply).mover else 1.0
    return sign * record.state(min(ply + 20, len(record.moves))).board


opt = rl.parse_options(datasource="moyo_sample", recipe="darkforest", data_augmentation=True, maxepoch=10)
crits = {"policy": NextMoves(opt.nstep), "later": nn.MSELoss()}
agent = rl.Agent(rl.Bundle({"policy,later": Network(opt.num_planes, opt.nstep)}, crits), opt)
callbacks = {
    "forward_model_init": lambda partition: IndexedDataset([f"{opt.datasource}_{partition}"], opt.dataset_dir),
    "forward_model_generator": lambda games, partition: FMGo(games, partition, opt, point_targets={"later": later}),
}
rl.run_rl(agent, callbacks, opt)

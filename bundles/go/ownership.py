"""The heads for ownership and score (Wu 2019). A game gives one result to learn from, but an owner for every point."""

import torch
from torch import Tensor, nn

KOMI_UNIT = 7.5  # points, in the last input plane
POINT_WIDTH, BOARD_WIDTH = 16, 64


class OwnershipHeads(nn.Module):
    """Global pooling gives each point a view of the whole board. The owners add up to the score, but for a correction.

    The score and the value are not learned afresh for each size of board or komi, because they follow from that sum.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.local = nn.Linear(channels, POINT_WIDTH, bias=False)
        self.pooled = nn.Linear(2 * channels, POINT_WIDTH)
        self.owner = nn.Linear(POINT_WIDTH, 1)
        self.hidden = nn.Linear(2 * channels + 1, BOARD_WIDTH)
        self.output = nn.Linear(BOARD_WIDTH, 2)
        for weights in self.output.parameters():  # so that a trained value can gain these heads and stay as it was
            nn.init.zeros_(weights)

    def forward(self, local: Tensor, pooled: Tensor, s: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The ownership, the score, and its share of the value's logit.

        `local` is the output of that layer for each point, and `pooled` has the features' means and maxima.
        """
        size = s.shape[-1]
        ownership = self.owner((local + self.pooled(pooled)[:, None]).relu_()).squeeze(2).tanh()
        settled = ownership.square().mean(1, keepdim=True)
        correction, confidence = self.output(self.hidden(torch.cat([pooled, settled], 1)).relu()).unbind(1)
        score = ownership.sum(1) + KOMI_UNIT * s[:, -1, 0, 0] + size * correction
        return ownership, score, confidence * score / size

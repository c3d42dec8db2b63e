"""The convolution of the networks for board games, by the quickest method that the processor has."""

from functools import cache

import torch
from torch import Tensor, nn

from bundles.fast_paths import TURNED_ON

LANES = 8  # as in winograd_kernels.py, which is slow to import
MIN_CHANNELS, MIN_SIDE = 32, 11  # below which the transforms and the padding cost what the products gain
MAX_THREADS = 4  # the transforms use one


@cache
def suits_processor() -> bool:
    """With AVX-512, oneDNN's direct convolution is the quicker."""
    return TURNED_ON and torch.backends.cpu.get_cpu_capability() == "AVX2"


def winograd_pays(x: Tensor, weight: Tensor) -> bool:
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or type(x) is not Tensor:
        return False
    if torch.overrides.has_torch_function([x]):  # a mode, such as --compile's recorder, could not see into the kernels
        return False
    if not x.is_cpu or x.dtype != torch.float32 or torch.is_autocast_enabled("cpu") or x.ndim != 4:
        return False
    outputs, inputs, *window = weight.shape
    fits = window == [3, 3] and inputs == x.shape[1] and inputs % LANES == outputs % LANES == 0
    large = min(inputs, outputs) >= MIN_CHANNELS and min(x.shape[2:]) >= MIN_SIDE
    return fits and large and torch.get_num_threads() <= MAX_THREADS and suits_processor()


def convolution(x: Tensor, weight: Tensor, bias: Tensor | None, training: bool) -> Tensor:
    """It keeps the board's size."""
    # Only in training: a single prediction should not wait for the kernels to compile.
    if not (training and winograd_pays(x, weight)):
        return nn.functional.conv2d(x, weight, bias, padding=weight.shape[-1] // 2)
    from bundles.winograd import Convolution  # numba is slow to import

    y = Convolution.apply(x, weight)
    return y if bias is None else y + bias[:, None, None]


class BoardConv(nn.Conv2d):
    """A convolution without a bias that keeps the board's size."""

    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        super().__init__(inputs, outputs, width, padding=width // 2, bias=False)

    def effective_weight(self) -> Tensor:
        return self.weight

    def forward(self, input: Tensor) -> Tensor:
        return convolution(input, self.effective_weight(), None, self.training)

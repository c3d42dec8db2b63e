"""3×3 convolutions on the CPU with a quarter of the multiplications (Lavin and Gray 2016).

An image is cut into tiles, in whose transformed space a convolution is 36 matrix products.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.grad import conv2d_input, conv2d_weight

from bundles import winograd_kernels as kernels
from bundles.winograd_kernels import SIDE, STRIDE

CHUNK_TILES = 100  # at a time, so that they stay in the cache


def _filter_transform() -> Tensor:
    along_one_axis = torch.tensor(kernels.FILTER, dtype=torch.float32, device="cpu")
    return torch.kron(along_one_axis, along_one_axis)


def transform_filters(weight: Tensor) -> Tensor:
    """[outputs, inputs, 3, 3] becomes [36, inputs, outputs]."""
    return (_filter_transform() @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(-1, *weight.shape[1::-1])


def _images(x: Tensor) -> Any:
    return x.detach().permute(0, 2, 3, 1).contiguous().numpy()


def _empty(like: Tensor, channels: int) -> Tensor:
    return like.new_empty(len(like), *like.shape[2:], channels).permute(0, 3, 1, 2)


def _chunks(x: Tensor, *widths: int) -> Iterator[tuple[slice, list[Tensor]]]:
    """Parts of the batch, with room for their tiles in each of the `widths`."""
    tiles = -(x.shape[2] // -STRIDE) * -(x.shape[3] // -STRIDE)
    step, room = max(1, CHUNK_TILES * torch.get_num_threads() // tiles), list[Tensor]()
    for start in range(0, len(x), step):
        count = min(step, len(x) - start)
        if not room or count < step:
            room = [x.new_empty(SIDE * SIDE, count * tiles, width) for width in widths]
        yield slice(start, start + count), room


def convolve(x: Tensor, filters: Tensor) -> Tensor:
    """With transformed `filters`. It has no derivative."""
    y = _empty(x, filters.shape[2])
    inputs, outputs = _images(x), _images(y)
    for part, (tiles, products) in _chunks(x, *filters.shape[1:]):
        kernels.split_input(inputs[part], tiles.numpy())
        torch.bmm(tiles, filters, out=products)
        kernels.join_output(outputs[part], products.numpy())
    return y


class Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor) -> Tensor:
        filters = transform_filters(weight)
        context.save_for_backward(x, weight, filters)
        return convolve(x, filters).detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        x, weight, filters = context.saved_tensors
        if torch.is_grad_enabled():  # a second derivative will follow
            for_x = conv2d_input(x.shape, weight, gradient, padding=1)
            return for_x, conv2d_weight(x, weight.shape, gradient, padding=1)
        for_x, for_filters, transposed = _empty(x, x.shape[1]), torch.zeros_like(filters), filters.mT.contiguous()
        inputs, input_gradients, output_gradients = _images(x), _images(for_x), _images(gradient)
        for part, (tiles, products) in _chunks(x, *filters.shape[1:]):
            kernels.split_input(inputs[part], tiles.numpy())  # again, which is quicker than to fetch them from memory
            kernels.split_output_gradient(output_gradients[part], products.numpy())
            for_filters.baddbmm_(tiles.mT, products)
            if context.needs_input_grad[0]:
                torch.bmm(products, transposed, out=tiles)
                kernels.join_input_gradient(input_gradients[part], tiles.numpy())
        for_weight = (_filter_transform().T @ for_filters.flatten(1)).view(3, 3, *filters.shape[1:]).permute(3, 2, 0, 1)
        return for_x if context.needs_input_grad[0] else None, for_weight

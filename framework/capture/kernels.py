"""Forms of the costliest operators that Inductor turns into quicker code for the CPU than their library calls."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from bundles.fast_paths import onednn_linear
from bundles.private import inductor

THIN = 8  # terms, which are cheaper to add within the next kernel than in a call of their own; or columns
LARGE_PRODUCT = 2**21  # multiplications, from which oneDNN repays the cost of its call
# tanh(x) / x as a ratio of polynomials in x², highest power first: a minimax fit, right to 4e-7 in float32.
TANH_LIMIT = 9.0
TANH_ABOVE = 1.3419827e-08, 2.0661266e-05, 0.0034989964, 0.1338398, 1.0
TANH_BELOW = 7.8047316e-07, 0.00032910387, 0.025890207, 0.467173, 1.0


def _stored(matrix: Tensor) -> Tensor:
    """In memory, by rows. Inductor would otherwise compute or gather each number again wherever it is read."""
    return inductor.with_strides(matrix.contiguous(), [matrix.shape[1], 1])


def _product(with_onednn: bool, x: Tensor, y: Tensor) -> Tensor:
    (rows, terms), columns = x.shape, y.shape[1]
    if terms <= THIN:
        y = y if y.stride(1) == 1 else _stored(y)
        first, *others = (x[:, term, None] * y[term] for term in range(terms))
        return sum(others, first)
    if columns <= THIN < rows and y.stride(1) == 1:  # MKL is several times slower with the thin side last
        return _stored(y.T @ x.T).T
    if with_onednn and rows * terms * columns >= LARGE_PRODUCT and (y.is_contiguous() or y.T.is_contiguous()):
        return onednn_linear(x, y.T, None)
    return x @ y


def addmm(with_onednn: bool, bias: Tensor | None, x: Tensor, y: Tensor, **scales: Any) -> Tensor:
    """The bias joins the kernel of the activation that follows."""
    if scales or x.dtype != torch.float32 or not (x.numel() and y.numel()):
        return x @ y if bias is None else torch.addmm(bias, x, y, **scales)
    product = _product(with_onednn, x, y)
    return (product if bias is None else product + bias).contiguous()


def _polynomial(coefficients: Sequence[float], x: Tensor) -> Tensor:
    total: Any = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


def tanh(x: Tensor) -> Tensor:
    if x.dtype != torch.float32:
        return x.tanh()
    x = x.clamp(-TANH_LIMIT, TANH_LIMIT)
    return (x * _polynomial(TANH_ABOVE, x * x) / _polynomial(TANH_BELOW, x * x)).clamp(-1, 1)

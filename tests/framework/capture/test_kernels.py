"""The forms in which products and tanh go to the compiler."""

import itertools

import pytest
import torch

from framework.capture import kernels


@pytest.mark.parametrize("with_onednn", [False, True])
@pytest.mark.parametrize("sizes", [(1, 1, 1), (20, 4, 30), (20, 30, 1), (20, 30, 4), (2, 30, 20), (128, 130, 132)])
def test_a_product_is_torchs_in_every_layout(sizes, with_onednn):
    rows, terms, columns = sizes
    random = torch.Generator().manual_seed(0)

    def layouts(height, width):
        matrix = torch.randn(height, 2 * width, generator=random)[:, ::2]
        return matrix, matrix.contiguous(), matrix.T.contiguous().T, matrix[:1].expand(height, width)

    biases = None, torch.randn(columns, generator=random), torch.randn(rows, 1, generator=random)
    for x, y, bias in itertools.product(layouts(rows, terms), layouts(terms, columns), biases):
        found = kernels.addmm(with_onednn, bias, x, y)
        torch.testing.assert_close(found, x @ y + (0 if bias is None else bias), atol=1e-4, rtol=1e-4)
        assert found.is_contiguous()


def test_a_product_of_no_terms_is_its_bias():
    assert kernels.addmm(True, torch.ones(3), torch.ones(2, 0), torch.ones(0, 3)).tolist() == [[1.0] * 3] * 2


def test_tanh_is_as_exact_as_float32_allows():
    x = torch.cat([torch.linspace(-12, 12, 100_001), torch.logspace(-30, 30, 1001)])
    found = kernels.tanh(x)
    torch.testing.assert_close(found.double(), x.double().tanh(), atol=0, rtol=4e-7)
    assert found.abs().max() == 1


def test_tanh_does_not_hide_a_divergence():
    found = kernels.tanh(torch.tensor([torch.nan, torch.inf, -torch.inf]))
    assert found[0].isnan() and found[1:].tolist() == [1, -1]

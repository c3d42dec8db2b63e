"""Compiles one graph for the CPU. It has a process of its own, which takes Inductor's memory and workers with it."""

import pickle
import sys
from functools import partial
from typing import Any

import torch
import torch._inductor
from torch import Tensor, nn

from bundles.fast_paths import onednn_linear
from bundles.linear import onednn_pays
from framework.capture.graph import Layout, function_of

SHORT_SUM = 8  # terms, which are cheaper to add within the next kernel than in a call of their own
LARGE_PRODUCT = 2**21  # multiplications, from which oneDNN repays the cost of its call
_PRODUCTS = {
    "aten.addmm.default(": "addmm(",
    "aten.mm.default(": "addmm(None, ",
    "mkldnn._linear_pointwise.default(": "linear(",
}


def _addmm(with_onednn: bool, bias: Tensor | None, x: Tensor, y: Tensor, **scales: Any) -> Tensor:
    if not scales and x.dtype == torch.float32:
        if 0 < len(y) <= SHORT_SUM and y.stride(1) == 1:
            first, *others = (x[:, term, None] * y[term] for term in range(len(y)))
            return sum(others, first if bias is None else first + bias)
        if with_onednn and x.numel() * y.shape[1] >= LARGE_PRODUCT and (bias is None or bias.shape == y.shape[1:]):
            return onednn_linear(x, y.T, bias)
    return x @ y if bias is None else torch.addmm(bias, x, y, **scales)


def _allow_onednn() -> None:
    """Inductor's own lowering of this operator takes constant weights only."""
    from torch._inductor import ir, lowering, mkldnn_ir

    def lower(*arguments: Any) -> Any:
        return ir.TensorBox.create(mkldnn_ir.LinearUnary.create(*arguments))

    lowering.lowerings[torch.ops.mkldnn._linear_pointwise.default] = lower


class _Module(nn.Module):
    def __init__(self, source: str, with_onednn: bool) -> None:
        super().__init__()
        for theirs, ours in _PRODUCTS.items():
            source = source.replace(f"torch.ops.{theirs}", ours)
        addmm = partial(_addmm, with_onednn)
        self._run = function_of(source, addmm=addmm, linear=lambda x, w, bias, *_: addmm(bias, x, w.T))

    def forward(self, *inputs: Any) -> Any:
        return self._run(*inputs) or [torch.zeros(())]  # the compiler wants an output


@torch.no_grad()
def _build(module: _Module, layouts: list[Layout], settings: dict[str, Any], path: str) -> None:
    exported = torch.export.export(module, tuple(layout.empty() for layout in layouts), strict=False)
    torch._inductor.aoti_compile_and_package(exported, package_path=path, inductor_configs=dict(settings))


def main() -> None:
    source, layouts, threads, settings, path = pickle.load(sys.stdin.buffer)
    torch.set_num_threads(threads)
    if onednn_pays():
        try:
            _allow_onednn()
            return _build(_Module(source, with_onednn=True), layouts, settings, path)
        except Exception as error:  # it rests on Inductor's private parts
            print(f"building again without oneDNN, after {error!r}")
    return _build(_Module(source, with_onednn=False), layouts, settings, path)


if __name__ == "__main__":
    main()

"""Compiles one graph for the CPU. It has a process of its own, which takes Inductor's memory and workers with it."""

import pickle
import sys
from functools import partial
from typing import Any

import torch
import torch._inductor
from torch import nn

from bundles.linear import onednn_pays
from framework.capture import kernels
from framework.capture.graph import Layout, function_of

_REPLACED = {
    "aten.addmm.default(": "addmm(",
    "aten.mm.default(": "addmm(None, ",
    "mkldnn._linear_pointwise.default(": "linear(",
    "aten.tanh.default(": "tanh(",
}
# Fused multiply-add; and no patterns, which would put products and their biases together again.
_SETTINGS = {"cpp.enable_floating_point_contract_flag": "fast", "pattern_matcher": False}


class _Module(nn.Module):
    def __init__(self, source: str, with_onednn: bool) -> None:
        super().__init__()
        for theirs, ours in _REPLACED.items():
            source = source.replace(f"torch.ops.{theirs}", ours)
        addmm = partial(kernels.addmm, with_onednn)
        self._run = function_of(source, addmm=addmm, linear=lambda x, w, b, *_: addmm(b, x, w.T), tanh=kernels.tanh)

    def forward(self, *inputs: Any) -> Any:
        return self._run(*inputs) or [torch.zeros(())]  # the compiler wants an output


@torch.no_grad()
def _build(module: _Module, layouts: list[Layout], settings: dict[str, Any], path: str) -> None:
    exported = torch.export.export(module, tuple(layout.empty() for layout in layouts), strict=False)
    torch._inductor.aoti_compile_and_package(exported, package_path=path, inductor_configs=settings | _SETTINGS)


def main() -> None:
    source, layouts, threads, settings, path = pickle.load(sys.stdin.buffer)
    torch.set_num_threads(threads)
    if onednn_pays():
        try:
            kernels.allow_onednn()
            return _build(_Module(source, with_onednn=True), layouts, settings, path)
        except Exception as error:  # it rests on Inductor's private parts
            print(f"building again without oneDNN, after {error!r}")
    return _build(_Module(source, with_onednn=False), layouts, settings, path)


if __name__ == "__main__":
    main()

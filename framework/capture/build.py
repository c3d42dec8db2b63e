"""Compiles one graph for the CPU. It has a process of its own, which takes Inductor's memory and workers with it."""

import gc
import os
import pickle
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn

from bundles.linear import onednn_pays
from bundles.private import inductor
from framework.capture import kernels
from framework.capture.graph import Layout, function_of

_REPLACED = {
    "aten.addmm.default(": "addmm(",
    "aten.mm.default(": "addmm(None, ",
    f"{inductor.ONEDNN_LINEAR}(": "linear(",
    "aten.tanh.default(": "tanh(",
}
# Fused multiply-add; and no patterns, which would put products and their biases together again.
_SETTINGS = {"cpp.enable_floating_point_contract_flag": "fast", "pattern_matcher": False}
# These spare work that pays only in a process that compiles many graphs, or that gains nothing when the graph runs.
_QUICKLY = {
    "aot_inductor.precompile_headers": False,
    "aot_inductor.compile_wrapper_opt_level": "O0",
    "aot_inductor.enable_line_tables": False,
    "cpp.vec_isa_ok": True,
    "use_joint_graph_passes": False,
    "use_pre_grad_passes": False,
    "reorder_for_peak_memory": False,
}


class _Module(nn.Module):
    def __init__(self, run: Callable[..., Any]) -> None:
        super().__init__()
        self._run = run

    def forward(self, *inputs: Any) -> Any:
        return self._run(*inputs) or [torch.zeros(())]  # the compiler wants an output


def _with_own_kernels(source: str) -> Callable[..., Any]:
    if with_onednn := onednn_pays():
        inductor.allow_onednn()
    for theirs, ours in _REPLACED.items():
        source = source.replace(f"torch.ops.{theirs}", ours)
    addmm = partial(kernels.addmm, with_onednn)
    return function_of(source, addmm=addmm, linear=lambda x, w, b, *_: addmm(b, x, w.T), tanh=kernels.tanh)


@torch.no_grad()
def _build(module: _Module, layouts: list[Layout], settings: dict[str, Any], path: str) -> None:
    exported = torch.export.export(module, tuple(layout.empty() for layout in layouts), strict=False)
    inductor.build_package(exported, path, settings | _SETTINGS)


def main() -> None:
    source, layouts, threads, settings, own_kernels, path = pickle.load(sys.stdin.buffer)
    torch.set_num_threads(threads)
    gc.disable()  # the process is short, and makes millions of objects
    if own_kernels:
        try:
            return _build(_Module(_with_own_kernels(source)), layouts, settings | inductor.known(_QUICKLY), path)
        except Exception as error:  # they rest on Inductor's private parts
            print(f"building again with torch's own kernels, after {error!r}")
    plain = source.replace(f"torch.ops.{inductor.ONEDNN_LINEAR}(", "linear(")
    run = function_of(plain, linear=lambda x, w, b, *_: nn.functional.linear(x, w, b))
    return _build(_Module(run), layouts, settings, path)


if __name__ == "__main__":
    main()
    os._exit(0)  # tearing down the compiler would take a second

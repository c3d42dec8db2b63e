"""Takes recorded graphs to Triton source on fake CUDA tensors, and prints the number of kernels of each."""

import ast
import pickle
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
from torch._inductor import compile_fx, graph
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from framework.capture.graph import function_of

H100 = SimpleNamespace(
    **{"name": "H100", "major": 9, "minor": 0, "multi_processor_count": 132, "total_memory": 80 * 2**30},
    **{"regs_per_multiprocessor": 65_536, "max_threads_per_multi_processor": 2048, "warp_size": 32},
    **{"max_threads_per_block": 1024, "L2_cache_size": 50 * 2**20, "gcnArchName": ""},
)


class Generated(BaseException):
    """It ends the compile before the source would be loaded onto a card."""


def stop_at_source(lowering):
    raise Generated(lowering.codegen()[0].value)


def triton_source(source, layouts):
    run = function_of(source.replace("device(type='cpu')", "device(type='cuda', index=0)"))
    with FakeTensorMode(shape_env=ShapeEnv(), static_shapes=True), torch.no_grad():
        inputs = [
            torch.empty_strided(shape, strides, dtype=dtype, device="cuda:0") for shape, strides, dtype in layouts
        ]
        traced = make_fx(run)(*inputs)
    try:
        with torch.no_grad():
            settings = {
                "fallback_random": True,
                "compile_threads": 1,
                "joint_graph_constant_folding": False,
                "pattern_matcher": False,
                "fx_graph_cache": False,
            }
            compile_fx.compile_fx(traced, inputs, config_patches=settings)
    except Generated as found:
        return found.args[0]


def without_a_card():
    from torch._dynamo import device_interface
    from torch.utils import _triton

    cuda = device_interface.CudaInterface
    for owner, name, answer in [
        (torch.cuda, "current_device", 0),
        (torch.cuda, "get_device_properties", H100),
        (cuda, "current_device", 0),
        (cuda, "get_device_properties", H100),
        (cuda.Worker, "get_device_properties", H100),
        (_triton, "triton_hash_with_backend", "none"),
        (torch._inductor.scheduler, "has_triton", True),
    ]:
        mock.patch.object(owner, name, mock.Mock(return_value=answer)).start()
    mock.patch.object(graph.GraphLowering, "compile_to_module", stop_at_source).start()


if __name__ == "__main__":
    without_a_card()
    for source, layouts in pickle.loads(Path(sys.argv[1]).read_bytes()):
        ast.parse(code := triton_source(source, layouts))
        print(code.count("@triton.jit"))

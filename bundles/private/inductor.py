"""torch's compiler, called directly. Importing it takes seconds, so each function does that for itself."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor


def compile_graph(traced: Any, examples: list[Tensor], settings: dict[str, Any]) -> Callable[..., Any]:
    """Inductor keeps a graph in its cache only if the tracing context has a shape environment."""
    from torch import _guards, _inductor
    from torch._subclasses import FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    with _guards.tracing(_guards.TracingContext(FakeTensorMode(shape_env=ShapeEnv(), static_shapes=True))):
        return _inductor.compile(traced, examples, settings)  # type: ignore[arg-type]


def known(settings: dict[str, Any]) -> dict[str, Any]:
    """Those that this version of torch has."""
    from torch._inductor import config

    names = config.get_config_copy()
    return {name: value for name, value in settings.items() if name in names}


def build_package(exported: Any, path: str, settings: dict[str, Any]) -> None:
    from torch import _inductor

    _inductor.aoti_compile_and_package(exported, package_path=path, inductor_configs=settings)


def load_package(path: Path) -> Callable[[list[Tensor]], Sequence[Tensor]]:
    """Without importing the compiler."""
    return torch._C._aoti.AOTIModelPackageLoader(str(path), "model", True, 1, -1).boxed_run


def with_strides(tensor: Tensor, strides: list[int]) -> Tensor:
    from torch._inductor.inductor_prims import force_stride_order

    return force_stride_order(tensor, strides)


# How a recording's source calls oneDNN's linear operator.
ONEDNN_LINEAR = "mkldnn._linear_pointwise.default"


def allow_onednn() -> None:
    """Inductor's own lowering of this operator takes constant weights only, and copies transposed ones."""
    from torch._inductor import ir, lowering, mkldnn_ir

    class Linear(mkldnn_ir.LinearUnary):
        @classmethod
        def require_contiguous(cls, x: Any) -> Any:
            ir.as_storage_and_layout(x, freeze=True)
            return x

    def lower(x: Any, *others: Any) -> Any:
        return ir.TensorBox.create(Linear.create(ir.ExternKernel.require_contiguous(x), *others))

    lowering.lowerings[torch.ops.mkldnn._linear_pointwise.default] = lower

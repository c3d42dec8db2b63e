"""An accelerator named `standin`, for machines that have none. Import it before `framework`, in a process of its own.

Its tensors live in host memory and torch's CPU kernels do the work, so it gives the CPU's results. It is strict where
real devices are: it does not mix its tensors with the CPU's, has no float64 (like MPS), and its fused Adam takes one
dtype (like CUDA's).
"""

from collections import Counter

import torch
from torch.utils import backend_registration
from torch.utils._pytree import tree_leaves, tree_map_only

NAME = "standin"
CPU_KEYS = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
TAKES_CPU_TENSORS = ("copy_", "index", "index_put_", "_index_put_impl_")
NOT_REGISTERED_FOR_CPU = ("copy_", "convolution", "convolution_backward")
# Each of these gives the host a value, so a real device would first have to finish its work.
WAITS = ("_local_scalar_dense", "nonzero", "masked_select", "equal", "_unique2", "unique_consecutive", "bincount")
COUNTS = Counter(waits=0, uploads=0)


class Backend(backend_registration._DummyBackendModule):
    generator_state = torch.zeros(1, dtype=torch.uint8)  # draws come from the CPU's, but this one must be saved too

    def device_count(self):
        return 2

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]

    def get_rng_state(self, device):
        return self.generator_state

    def set_rng_state(self, state, device):
        self.generator_state = state


def viewing(storage, like, empty):
    return torch.ops.aten.set_.source_Storage_storage_offset.redispatch(
        CPU_KEYS, empty, storage, like.storage_offset(), like.shape, like.stride()
    )


def to_host(tensor):
    return viewing(tensor.untyped_storage().memory, tensor, torch.empty(0, dtype=tensor.dtype))


def device_storage(memory):
    storage = torch._C._construct_storage_from_data_pointer(memory.data_ptr(), DEVICE, memory.nbytes())
    storage.memory = memory
    return storage


def from_host(tensor, target=None):
    if tensor.dtype == torch.float64:
        raise TypeError(f"{NAME} has no float64")
    target = torch._C._acc.create_empty_tensor((0,), tensor.dtype) if target is None else target
    return viewing(device_storage(tensor.untyped_storage()), tensor, target)


def on_host(operator, name):
    def compute(*arguments, **named):
        tensors = [leaf for leaf in tree_leaves([arguments, named]) if isinstance(leaf, torch.Tensor)]
        if name not in TAKES_CPU_TENSORS and any(tensor.is_cpu and tensor.ndim for tensor in tensors):
            raise RuntimeError(f"{name} got tensors on both {NAME} and the CPU")
        if name.startswith("_fused_adam") and len({weight.dtype for weight in arguments[0]}) > 1:
            raise RuntimeError(f"{name} got weights of several dtypes")
        if name == "copy_" and arguments[0].is_cpu != arguments[1].is_cpu:
            COUNTS["waits" if arguments[0].is_cpu else "uploads"] += 1
        elif name in WAITS:
            COUNTS["waits"] += 1
        twins = {id(tensor): tensor if tensor.is_cpu else to_host(tensor) for tensor in tensors}
        originals = {id(twins[id(tensor)]): tensor for tensor in tensors}

        def returned(tensor):
            original = originals.get(id(tensor))  # an operator in place, which may have resized it
            return original if original is not None and original.shape == tensor.shape else from_host(tensor, original)

        arguments, named = tree_map_only(torch.Tensor, lambda tensor: twins[id(tensor)], [arguments, named])
        with torch.no_grad():
            result = operator(*arguments, **named | ({"device": torch.device("cpu")} if "device" in named else {}))
        return tree_map_only(torch.Tensor, returned, result)

    return compute


def register(library):
    def has_kernel(operator, key):
        return torch._C._dispatch_has_kernel_for_dispatch_key(operator, key)

    for qualified in filter(lambda name: name.startswith("aten::"), torch._C._dispatch_get_all_op_names()):
        name, _, overload = qualified.removeprefix("aten::").partition(".")
        computes = has_kernel(qualified, "CPU") or name in NOT_REGISTERED_FOR_CPU
        if computes and not has_kernel(qualified, "CompositeImplicitAutograd"):
            operator = getattr(getattr(torch.ops.aten, name), overload or "default")
            if operator.is_view or name == "set_":  # these touch no memory
                kernel = lambda *given, operator=operator, **named: operator.redispatch(CPU_KEYS, *given, **named)  # noqa: E731
            else:
                # A number arrives as it is, even where this overload wants a tensor.
                kernel = on_host(operator.overloadpacket if name == "remainder" else operator, name)
            library.impl(operator, kernel, "PrivateUse1")


def lstm_cell(x, state, weight_ih, weight_hh, bias_ih=None, bias_hh=None):
    """On an accelerator torch calls a fused kernel, which the CPU lacks."""
    linear = torch.nn.functional.linear
    i, f, g, o = (linear(x, weight_ih, bias_ih) + linear(state[0], weight_hh, bias_hh)).chunk(4, 1)
    cell = f.sigmoid() * state[1] + i.sigmoid() * g.tanh()
    return o.sigmoid() * cell.tanh(), cell


def clone_storage(storage, usual=torch.UntypedStorage.clone):
    return device_storage(usual(storage.memory)) if hasattr(storage, "memory") else usual(storage)


backend_registration._setup_privateuseone_for_python_backend(NAME, BACKEND := Backend())
DEVICE = torch.device(NAME, 0)  # all of its indices are this one
register(LIBRARY := torch.library.Library("aten", "IMPL"))
for key in ("PrivateUse1", "AutogradPrivateUse1"):
    LIBRARY.impl("lstm_cell", lstm_cell, key)
torch.UntypedStorage.clone, torch.accelerator.device_count = clone_storage, BACKEND.device_count

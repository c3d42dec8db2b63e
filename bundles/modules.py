"""Copies, saves and freezes modules in the forms that people give them: lazy, compiled, reparametrized or tied."""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from itertools import chain
from typing import Any, TypeVar

from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.optim.swa_utils import get_ema_multi_avg_fn

from bundles.errors import BundleError
from bundles.fast_paths import tensors

Module = TypeVar("Module", bound=nn.Module)
COMPILED = "_orig_mod"  # the name under which torch.compile's wrapper has the module, as its state_dict shows


def uncompiled(module: nn.Module) -> nn.Module:
    return getattr(module, COMPILED, module)


def has_lazy(module: nn.Module) -> bool:
    return any(map(is_lazy, chain(module.parameters(), module.buffers())))


def copy_module(module: Module) -> Module:
    # Hooks such as weight_norm's and prune's keep a computed weight as an attribute, which deepcopy refuses.
    kept = (value for part in module.modules() for value in vars(part).values())
    memo = {id(value): value.detach().clone() for value in kept if isinstance(value, Tensor) and not value.is_leaf}
    lazy: list[Any] = [buffer for buffer in module.buffers() if is_lazy(buffer)]  # these too
    memo |= {id(buffer): type(buffer)(device=buffer.device, dtype=buffer.dtype) for buffer in lazy}
    try:
        copied = deepcopy(module, memo)
    except (TypeError, RuntimeError) as error:
        raise BundleError(
            f"cannot copy the model {type(module).__name__}, and this run needs a copy: {error}"
        ) from error
    for parameter in copied.parameters():
        if not parameter.is_leaf:  # TorchScript's copies stay tied to their originals
            parameter.detach_().requires_grad_()
    return copied


def freeze(module: Module) -> Module:
    for parameter in module.parameters():  # lazy parameters and TorchScript modules refuse requires_grad_
        parameter.requires_grad = False
    return module.eval()


def frozen_parts(module: nn.Module, parent_trains: bool = False) -> Iterator[nn.Module]:
    """The parts that their user has put in eval mode for good: frozen ones, and single layers of a model that trains.

    A whole network that is merely in eval mode, as pretrained ones come, is not among them.
    """
    trained = [parameter.requires_grad for parameter in module.parameters()]
    singled_out = parent_trains and not (any(trained) and any(True for _ in module.children()))
    if not module.training and (singled_out or (trained and not any(trained))):
        yield module
    else:
        for child in module.children():
            yield from frozen_parts(child, module.training)


def move_toward(pairs: Iterable[tuple[nn.Module, nn.Module]], tau: Tensor | float) -> None:
    """Polyak averaging of each target network toward its source. What cannot be averaged is copied."""
    averaged = {}  # by id, so that a tied weight moves once
    for target, source in pairs:
        theirs = tensors(source)
        for place, ours in tensors(target).items():
            if is_lazy(ours) or (other := theirs.get(place)) is None or other.shape != ours.shape:
                continue  # an unused lazy layer, or a cache that each keeps for itself
            if place[0] == "parameter" and (ours.is_floating_point() or ours.is_complex()):
                averaged[id(ours)] = ours, other
            else:
                ours.copy_(other)
    if isinstance(tau, Tensor) or not averaged:  # a tensor while it is recorded
        for ours, other in averaged.values():
            ours.lerp_(other, tau)
    else:
        get_ema_multi_avg_fn(1 - tau)(*map(list, zip(*averaged.values(), strict=True)), None)


def weights_of(module: nn.Module) -> dict[str, Any]:
    """Its state_dict, without the lazy layers that have never run."""
    return {name: value for name, value in module.state_dict().items() if not is_lazy(value)}


def matched(module: nn.Module, weights: Mapping[str, Any]) -> dict[str, Any] | None:
    """`weights` under the module's own names, even if either is compiled or wrapped; None if they differ."""
    state = module.state_dict()
    ours, theirs = _unwrapped(state), _unwrapped(weights)
    if theirs.keys() - ours.keys() or any(not is_lazy(state[ours[name]]) for name in ours.keys() - theirs.keys()):
        return None
    found = {ours[name]: weights[theirs[name]] for name in theirs}
    shaped = (name for name in found if isinstance(state[name], Tensor) and not is_lazy(state[name]))
    return found if all(state[name].shape == getattr(found[name], "shape", None) for name in shaped) else None


def _unwrapped(names: Iterable[str]) -> dict[str, str]:
    plain = {name.replace(f"{COMPILED}.", ""): name for name in names}
    parallel = all(name.startswith("module.") for name in plain)
    return {name.removeprefix("module.") if parallel else name: given for name, given in plain.items()}

"""Follows a criterion's arithmetic, to find the means and the sums that its result is made of.

It only watches. What it needs to compute, it leaves for later, since a criterion may be run again by checkpointing.
"""

import inspect
import sys
import zlib
from collections.abc import Callable, Mapping
from enum import Enum
from functools import cache
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode


class Kind(Enum):
    MEAN = "of a known count"
    SUM = "which may or may not run over the rows"
    OTHER = "any other number"


class Part(NamedTuple):
    kind: Kind
    compute: Callable[[bool], Any]  # its value; if asked to be careful, 0 for the mean of nothing, with no NaN gradient
    over: Tensor | float = 0  # its count
    site: int = 0  # where in the criterion it was made
    divisor: float | None = None  # of a sum, if that is a number of Python's

    @property
    def may_grow(self) -> bool:
        """With the rows. Half a sum of squares does."""
        return self.kind is Kind.SUM or self.divisor == 2

    def changed(self, change: Callable[[Any], Any]) -> "Part":
        return self._replace(compute=lambda careful: change(self.compute(careful)))


_CLASSIFYING = (functional.cross_entropy, functional.nll_loss)
_ELEMENTWISE = (
    functional.mse_loss,
    functional.l1_loss,
    functional.smooth_l1_loss,
    functional.huber_loss,
    functional.binary_cross_entropy,
    functional.binary_cross_entropy_with_logits,
    functional.poisson_nll_loss,
    functional.gaussian_nll_loss,
    functional.soft_margin_loss,
    functional.hinge_embedding_loss,
    functional.margin_ranking_loss,
    functional.kl_div,
)
_BY_FIRST_AXIS = (
    functional.cosine_embedding_loss,
    functional.triplet_margin_loss,
    functional.multi_margin_loss,
    functional.multilabel_margin_loss,
    functional.multilabel_soft_margin_loss,
)
_LOSSES = {*_CLASSIFYING, *_ELEMENTWISE, *_BY_FIRST_AXIS, functional.ctc_loss}
_REDUCTIONS = {"mean", "nanmean", "sum", "nansum"}
_KEEPING = {"float", "double", "to", "clone", "detach", "squeeze", "reshape", "view", "item", "requires_grad"}
_FLOORS = {"clamp", "clamp_min", "clip", "max", "maximum", "add"}
_DIVISIONS = {"div", "divide", "true_divide", "truediv"}
_ZEROS = {"zeros", "new_zeros", "zeros_like"}


@cache
def _parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


def _count_of(function: Callable[..., Any], given: Mapping[str, Any]) -> Tensor | float:
    """What one of torch's losses divides by."""
    output, target = (given[name] for name in _parameters(function)[:2])
    if function in _CLASSIFYING:
        if target.is_floating_point():
            return output.numel() // output.shape[min(1, output.ndim - 1)]
        labelled = target.long() != given["ignore_index"]
        if given["weight"] is None:
            return labelled.sum()
        return (given["weight"].detach()[target.long() * labelled] * labelled).sum()
    if function is functional.ctc_loss:
        return output.shape[1] if output.ndim == 3 else 1
    if function in _BY_FIRST_AXIS or given["reduction"] == "batchmean":
        return len(output) if output.ndim > 1 else 1
    if given.get("weight") is not None and function in (functional.mse_loss, functional.l1_loss):
        return given["weight"].detach().sum()
    return max(output.numel(), target.numel())


def _divided(total: Any, count: Tensor | float) -> Any:
    return total / (count + (count == 0))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) or (isinstance(value, Tensor) and value.numel() == 1)


class Follower(TorchFunctionMode):
    """`run` calls a function of the outputs and targets. `parts_of` then explains each number that it has returned."""

    def __init__(self) -> None:
        super().__init__()
        # By id, each with the object itself, so that no other can get that id.
        self._parts: dict[int, tuple[Any, list[Part]]] = {}
        self._stacks: dict[int, tuple[Tensor, list[Any]]] = {}
        self._floored: dict[int, tuple[Tensor, Tensor]] = {}  # a count that is kept from being 0, and the count
        self._without_rows: dict[int, tuple[Tensor, Kind]] = {}  # of one row, or pooled over all
        self._copies: dict[int, Tensor] = {}  # of the numbers that were then changed in place
        self.plain_sums: set[int] = set()  # the sites of torch's own losses with reduction="sum"

    def run(self, function: Callable[[Any, Any], Any], output: Any, target: Any) -> Any:
        self._batch, self._with_gradients = (output, target), torch.is_grad_enabled()
        with self:
            return function(output, target)

    def parts_of(self, value: Any) -> list[Part]:
        if id(value) in self._parts:
            return self._parts[id(value)][1]
        return [Part(Kind.OTHER, self._as_it_is(value))]

    def _as_it_is(self, value: Any) -> Callable[[bool], Any]:
        was_changed = id(value) in self._copies
        kept = value.clone() if was_changed else value
        return lambda careful: kept if was_changed else self._copies.get(id(value), value)

    def _note(self, result: Any, *parts: Part) -> None:
        self._parts[id(result)] = result, list(parts)

    def _site(self) -> int:
        """The same in every batch and process. Only the criterion's own frames count, whatever mode is below."""
        places = []
        frame: FrameType | None = sys._getframe(1)
        while frame and frame.f_code is not Follower.run.__code__:
            if not frame.f_globals.get("__name__", "").startswith(("torch.", "framework.")):
                places.append((frame.f_code.co_name, frame.f_lasti))
            frame = frame.f_back
        return zlib.crc32(repr(places).encode())

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
        name, named = getattr(function, "__name__", ""), named or {}
        if torch.is_grad_enabled() != self._with_gradients or name == "__get__":  # a part would lack its gradient
            return function(*arguments, **named)
        first = arguments[0] if arguments else None
        in_place = name.endswith("_") and not name.endswith("__") and isinstance(first, Tensor) and first.numel() == 1
        before = self.parts_of(first) if in_place else None
        if before and id(first) not in self._copies:
            self._copies[id(first)] = first.clone()  # type: ignore[union-attr]
        result = function(*arguments, **named)
        name = name.strip("_")
        if function in _LOSSES:
            self._loss(function, dict(zip(_parameters(function), arguments, strict=False)) | named, result)
        elif name == "stack" and all(map(_is_number, first or ())):
            self._stacks[id(result)] = result, list(first or ())
        elif name in _REDUCTIONS and isinstance(first, Tensor):
            self._reduction(name, first, arguments[1] if arguments[1:] else named.get("dim"), result)
        elif _is_number(result) and (name in _ZEROS or (name in ("tensor", "new_tensor") and _is_zero(arguments))):
            self._note(result, Part(Kind.MEAN, self._as_it_is(result)))
        elif _is_number(result) and (before or any(id(each) in self._parts for each in arguments)):
            self._arithmetic(name, before or self.parts_of(first), arguments, named, result)
        else:
            self._follow_rows(name, arguments, result)
        return result

    def _follow_rows(self, name: str, arguments: Any, result: Any) -> None:
        index = arguments[1] if arguments[1:] else 0
        takes_rows = isinstance(index, int) and (name == "getitem" or (name == "unbind" and index == 0))
        kinds = [self._without_rows[id(each)][1] for each in arguments if id(each) in self._without_rows]
        if takes_rows and any(arguments[0] is each for each in self._batch):
            kinds = [Kind.OTHER]
        elif len(kinds) == 0 or self._has_rows(result):  # as `x - x.mean(0)` has them again
            return
        for each in result if isinstance(result, tuple) else [result]:
            self._without_rows[id(each)] = each, kinds[0]

    def _has_rows(self, result: Any) -> bool:
        return isinstance(result, Tensor) and any(result.shape == getattr(each, "shape", None) for each in self._batch)

    def _loss(self, function: Callable[..., Any], given: dict[str, Any], result: Tensor) -> None:
        output = next(iter(given.values()))
        if id(output) in self._without_rows:
            self._without_rows[id(result)] = result, Kind.OTHER
        elif given["reduction"] == "sum":
            self.plain_sums.add(site := self._site())
            self._note(result, Part(Kind.SUM, self._as_it_is(result), site=site))
        elif given["reduction"] != "none" and given.get("size_average") is None and given.get("reduce") is None:
            count, plain = _count_of(function, given), self._as_it_is(result)

            def compute(careful: bool) -> Tensor:
                if not careful:
                    return plain(careful)
                if isinstance(count, Tensor) and given.get("weight") is None:
                    return torch.where(count > 0, plain(careful), 0)
                return _divided(function(**given | {"reduction": "sum"}), count)

            self._note(result, Part(Kind.MEAN, compute, count, self._site()))

    def _reduction(self, name: str, values: Tensor, axes: Any, result: Tensor) -> None:
        is_sum, plain = name.endswith("sum"), self._as_it_is(result)
        without_rows = self._without_rows.get(id(values), (None, None))[1]
        axes = [axes] if isinstance(axes, int) else axes if isinstance(axes, list | tuple) else range(values.ndim)
        if id(values) in self._parts:
            self._note(result, *self.parts_of(values))
        elif id(values) in self._stacks:
            parts = [part for each in self._stacks[id(values)][1] for part in self.parts_of(each)]
            self._note(result, *(part if is_sum else part.changed(lambda x: x / len(values)) for part in parts))
        elif len(axes) < values.ndim:
            if without_rows or 0 in axes:
                self._without_rows[id(result)] = result, without_rows or (Kind.SUM if is_sum else Kind.OTHER)
        elif without_rows is Kind.SUM or (is_sum and not without_rows):
            self._note(result, Part(Kind.SUM, plain, site=self._site()))
        elif not without_rows:
            count = (~values.isnan()).sum() if name == "nanmean" else values.numel()
            total = values.nansum if name == "nanmean" else values.sum

            def compute(careful: bool) -> Tensor:
                return _divided(total(), count) if careful else plain(careful)

            self._note(result, Part(Kind.MEAN, compute, count, self._site()))

    def _arithmetic(self, name: str, parts: list[Part], arguments: Any, named: Mapping[str, Any], result: Any) -> None:
        """`parts` are those of the first argument."""
        first = arguments[0]
        other: Any = arguments[1] if len(arguments) == 2 else None
        if name in _FLOORS and id(first) in self._parts and not getattr(result, "requires_grad", True):
            is_floor = name != "add" or (isinstance(other, float) and other < 1e-3)
            self._floored |= {id(result): (result, first)} if is_floor and result is not first else {}
        if name in _KEEPING:
            self._note(result, *parts)
        elif name == "neg":
            self._note(result, *(part.changed(lambda x: -x) for part in parts))
        elif name in ("add", "radd", "sub", "rsub") and _is_number(other):
            sign, scale = (-1, 1) if name == "rsub" else (1, named.get("alpha", 1) * (-1 if name == "sub" else 1))
            ours = [part.changed(lambda x: sign * x) for part in parts]
            if isinstance(other, Tensor):
                self._note(result, *ours, *(part.changed(lambda x: scale * x) for part in self.parts_of(other)))
            else:  # a constant goes with the first part
                self._note(result, ours[0].changed(lambda x: x + scale * other), *ours[1:])
        elif name in ("mul", "rmul") and _is_number(other) and not (id(first) in self._parts and self._varies(other)):
            self._product(parts, first, other, result)
        elif name in _DIVISIONS and _is_number(other) and not named:
            self._quotient(parts, other, result)
        else:
            self._parts.pop(id(result), None)

    def _varies(self, value: Any) -> bool:
        return id(value) in self._parts

    def _product(self, parts: list[Part], first: Any, other: Any, result: Tensor) -> None:
        parts, factor = (self.parts_of(other), first) if self._varies(other) else (parts, other)
        if isinstance(factor, int | float) and factor == 0:  # as `output.sum() * 0` stands for an empty batch
            self._note(result, Part(Kind.MEAN, self._as_it_is(result)))
        else:
            self._note(result, *(part.changed(lambda x: x * factor) for part in parts))

    def _quotient(self, parts: list[Part], divisor: Any, result: Tensor) -> None:
        is_tensor = isinstance(divisor, Tensor)
        below = self.parts_of(divisor)[0]
        # Over a sum such as `mask.sum()`, the numerator may also be a loop's total.
        are_sums = all(part.kind is Kind.SUM or (part.kind, below.kind) == (Kind.OTHER, Kind.SUM) for part in parts)
        are_means = len(parts) == 1 and parts[0].kind is below.kind is Kind.MEAN  # as `(x * m).mean() / m.mean()`
        if (are_sums or are_means) and not (is_tensor and divisor.requires_grad):
            count = self._floored[id(divisor)][1] if id(divisor) in self._floored else divisor
            count, plain = count * below.over if are_means else count, self._as_it_is(result)

            def compute(careful: bool) -> Any:
                return _divided(sum(part.compute(careful) for part in parts), divisor) if careful else plain(careful)

            self._note(result, Part(Kind.MEAN, compute, count, self._site(), None if is_tensor else divisor))
        elif self._varies(divisor):
            self._parts.pop(id(result), None)
        else:
            # As in `total / length / rows`. A constant changes all counts alike, and so does no harm.
            recounted = (
                part._replace(over=part.over * divisor) if part.divisor and not is_tensor else part for part in parts
            )
            self._note(result, *(part.changed(lambda x: x / divisor) for part in recounted))


def _is_zero(arguments: Any) -> bool:
    return bool(arguments) and isinstance(arguments[-1], int | float) and arguments[-1] == 0

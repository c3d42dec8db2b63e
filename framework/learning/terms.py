"""What a loss averages over, found by following a criterion's arithmetic.

Batches can be joined, in a step or in a logged mean, only if each counts for what it has averaged: its labelled
tokens, say, and not its rows.
"""

import inspect
from collections.abc import Callable, Mapping
from enum import Enum
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from bundles import BundleError
from framework.capture.hooks import refuse, unrecorded

MAX_TERMS = 8  # of one criterion that are told apart
_Function = Callable[[Tensor, Any], Mapping[str, Tensor]]


class Term(NamedTuple):
    """One summand of a loss or a metric."""

    value: Tensor
    over: Tensor | float  # how many things it is the mean of


class Terms(NamedTuple):
    """The summands of a loss or a metric. Those that are not `counted` are a mean or a sum over the rows."""

    value: Tensor
    rows: int
    counted: tuple[Term, ...] = ()
    row_mean: Tensor | None = None
    row_sum: Tensor | None = None


class _Unknown(Enum):
    SUM = "a sum that has not been divided"
    OTHER = "any other number"


class _Part(NamedTuple):
    value: Tensor
    over: Tensor | float | _Unknown
    summed: bool = False  # with no tensor as its divisor, so that it may grow with the batch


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
_KEEPING = {"float", "double", "to", "clone", "detach", "squeeze", "reshape", "view"}
_FLOORS = {"clamp", "clamp_min", "clip", "max", "maximum"}
_DIVISIONS = {"div", "div_", "divide", "true_divide", "__truediv__"}


@cache
def _parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


def _count_of(function: Callable[..., Any], given: Mapping[str, Any]) -> Tensor | float:
    """What one of torch's losses divides by."""
    output, target = (given[name] for name in _parameters(function)[:2])
    if function in _CLASSIFYING:
        if target.is_floating_point():
            return output.numel() // output.shape[min(1, output.ndim - 1)]
        labelled = target != given["ignore_index"]
        if given["weight"] is None:
            return labelled.sum()
        return (given["weight"][target * labelled] * labelled).sum()
    if function is functional.ctc_loss:
        return output.shape[1] if output.ndim == 3 else 1
    if function in _BY_FIRST_AXIS or given["reduction"] == "batchmean":
        return len(output) if output.ndim > 1 else 1
    if given.get("weight") is not None and function in (functional.mse_loss, functional.l1_loss):
        return given["weight"].sum()
    return max(output.numel(), target.numel())


def _divided(total: Tensor, count: Tensor | float) -> Tensor:
    """The mean of nothing is 0 here, and so is its gradient."""
    return total / (count + (count == 0))


class _Follower(TorchFunctionMode):
    """It knows the parts of each single number that the functions within it have made."""

    def __init__(self) -> None:
        super().__init__()
        self._parts: dict[int, tuple[Tensor, list[_Part]]] = {}
        self._floored: dict[int, tuple[Tensor, Tensor]] = {}  # a count that is kept from being 0, and the count
        self.plain_sums: list[Tensor] = []  # of torch's losses

    def parts_of(self, value: Tensor) -> list[_Part]:
        return self._parts[id(value)][1] if id(value) in self._parts else [_Part(value, _Unknown.OTHER)]

    def _note(self, result: Tensor, parts: list[_Part]) -> Tensor:
        self._parts[id(result)] = result, parts
        return result

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
        name, named = getattr(function, "__name__", ""), named or {}
        if function in _LOSSES:
            return self._loss(function, dict(zip(_parameters(function), arguments, strict=False)) | named)
        if name in _DIVISIONS and len(arguments) == 2 and not named and self._is_a_count(*arguments):
            return self._mean_of_sum(*arguments)
        before = [self._parts.get(id(each)) for each in arguments]
        if name.endswith("_") and not name.endswith("__") and before and before[0]:
            # In place, as `loss += other`: the parts that it had must keep their values.
            kept = arguments[0].clone()
            parts = [part._replace(value=kept) if part.value is arguments[0] else part for part in before[0][1]]
            self._note(arguments[0], parts)
        result = function(*arguments, **named)
        if isinstance(result, Tensor) and result.numel() == 1 and arguments:
            return self._follow(name.strip("_"), result, arguments, named)
        return result

    def _loss(self, function: Callable[..., Any], given: dict[str, Any]) -> Tensor:
        if given["reduction"] == "none" or given.get("size_average") is not None or given.get("reduce") is not None:
            return function(**given)
        if given["reduction"] == "sum":
            total = function(**given)
            self.plain_sums.append(total)
            return self._note(total, [_Part(total, _Unknown.SUM, summed=True)])
        count = _count_of(function, given)
        if isinstance(count, Tensor) and given.get("weight") is None:
            mean = torch.where(count > 0, function(**given), 0)
        elif isinstance(count, Tensor) or not count:
            mean = _divided(function(**given | {"reduction": "sum"}), count)
        else:
            mean = function(**given)
        return self._note(mean, [_Part(mean, count)])

    def _is_a_count(self, total: Any, divisor: Any) -> bool:
        if not isinstance(total, Tensor) or any(part.over is not _Unknown.SUM for part in self.parts_of(total)):
            return False
        if isinstance(divisor, Tensor):
            return divisor.numel() == 1 and not divisor.requires_grad
        return isinstance(divisor, int | float)

    def _mean_of_sum(self, total: Tensor, divisor: Tensor | float) -> Tensor:
        mean = _divided(total, divisor)
        count = self._floored[id(divisor)][1] if id(divisor) in self._floored else divisor
        return self._note(mean, [_Part(mean, count, summed=not isinstance(count, Tensor))])

    def _follow(self, name: str, result: Tensor, arguments: Any, named: Mapping[str, Any]) -> Tensor:
        first, *others = arguments
        known = [each for each in arguments if id(each) in self._parts]
        if name in ("mean", "nanmean", "sum", "nansum") and not known:
            return self._reduction(name, first, result)
        if not known:
            return result
        if name in _FLOORS and not result.requires_grad:
            self._floored[id(result)] = result, known[0]
        elif name in _KEEPING or name in ("mean", "sum"):
            return self._note(result, self._with_values(first, result, lambda value: value))
        elif name == "neg":
            return self._note(result, self._with_values(first, result, torch.neg))
        elif name in ("mul", "rmul", *_DIVISIONS) and len(others) == len(known) == 1:
            factor = others[0] if first is known[0] else first
            if isinstance(factor, int | float) and factor == 0:  # as `output.sum() * 0` stands for an empty batch
                return self._note(result, [_Part(result, 0)])
            if name not in _DIVISIONS:
                return self._note(result, self._with_values(known[0], result, lambda value: value * factor))
            if first is known[0]:
                return self._note(result, self._with_values(first, result, lambda value: value / factor))
        elif name in ("add", "radd", "sub") and len(others) == 1 and not named:
            return self._note(result, self._added(first, others[0], result, -1 if name == "sub" else 1))
        self._parts.pop(id(result), None)
        return result

    def _reduction(self, name: str, values: Tensor, result: Tensor) -> Tensor:
        if name.endswith("sum"):
            return self._note(result, [_Part(result, _Unknown.SUM, summed=True)])
        count = (~values.isnan()).sum() if name == "nanmean" else values.numel()
        if name == "nanmean" or not values.numel():
            result = _divided(values.nansum(), count)
        return self._note(result, [_Part(result, count)])

    def _with_values(self, source: Tensor, result: Tensor, change: Callable[[Tensor], Tensor]) -> list[_Part]:
        parts = self.parts_of(source)
        if len(parts) == 1:
            return [parts[0]._replace(value=result)]
        return [part._replace(value=change(part.value)) for part in parts]

    def _added(self, first: Any, second: Any, result: Tensor, sign: int) -> list[_Part]:
        if not isinstance(first, Tensor) or not isinstance(second, Tensor):  # a constant goes with the first part
            source, constant = (first, sign * second) if isinstance(first, Tensor) else (second, first)
            part, *rest = self.parts_of(source)
            if source is second and sign < 0:
                return [_Part(result, _Unknown.OTHER)]
            if not result.requires_grad:
                self._floored[id(result)] = result, source
            return [part._replace(value=part.value + constant if rest else result), *rest]
        return [*self.parts_of(first), *(part._replace(value=sign * part.value) for part in self.parts_of(second))]


class Averages:
    """Calls criteria, and gives each number with its terms."""

    def __init__(self) -> None:
        self._sums: dict[tuple[str, str], bool] = {}

    def of_loss(self, name: str, criterion: Callable[[Tensor, Any], Any], output: Tensor, target: Any) -> Terms:
        def loss(output: Tensor, target: Any) -> dict[str, Tensor]:
            value = criterion(output, target)
            if not isinstance(value, Tensor) or value.numel() != 1:
                given = list(value.shape) if isinstance(value, Tensor) else f"a {type(value).__name__}"
                raise BundleError(f"criterion {name!r} must return one number, not {given}")
            return {name: value}

        return self._terms("loss", loss, output, target)[name]

    def of_metrics(self, function: _Function, output: Tensor, target: Any) -> dict[str, Terms]:
        return self._terms("metric", function, output, target)

    def _terms(self, kind: str, function: _Function, output: Tensor, target: Any) -> dict[str, Terms]:
        with _Follower() as follower:
            results = function(output, target)
        found, rows = {}, len(output)
        for name, value in results.items():
            parts = follower.parts_of(value)
            if any(value is each for each in follower.plain_sums) and parts[0].value is value and len(parts) == 1:
                self._sums[kind, name] = parts[0].over is _Unknown.SUM
            elif all(part.summed for part in parts) and (kind, name) not in self._sums:
                self._try_twice(kind, name, value, function, output, target)
                if (kind, name) not in self._sums:
                    refuse(f"its first batch does not show whether {name} is a sum or a mean")
            counted = tuple(Term(part.value, part.over) for part in parts if not isinstance(part.over, _Unknown))
            others = [part.value for part in parts if isinstance(part.over, _Unknown)]
            if self._sums.get((kind, name)):
                found[name] = Terms(value, rows, row_sum=value)
            elif 0 < len(counted) <= MAX_TERMS:
                found[name] = Terms(value, rows, counted, sum(others[1:], others[0]) if others else None)
            else:
                found[name] = Terms(value, rows, row_mean=value)
        return found

    def _try_twice(self, kind: str, name: str, once: Tensor, function: _Function, output: Tensor, target: Any) -> None:
        """A sum over the rows doubles with them, as `x.sum() / 2` does and `(x / len(x)).sum()` does not."""
        with unrecorded(), torch.no_grad(), torch.random.fork_rng([]):
            if not once.any():  # zero cannot tell
                return
            try:
                twice = function(torch.cat([output, output]), torch.cat([target, target]))[name]
            except (RuntimeError, TypeError, ValueError, IndexError):  # it takes only batches as they come
                twice = once
            self._sums[kind, name] = bool((twice / once - 2).abs() < 0.01)

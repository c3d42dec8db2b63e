"""Modules that have a quicker form for as long as their weights stay as they are."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, Protocol

from torch import nn


class Foldable(Protocol):
    moyo_folds: bool

    def folded(self, bfloat16: bool | None) -> AbstractContextManager[None]:
        """For eval mode. None leaves the precision to the hardware."""


def foldable_parts(*models: nn.Module) -> list[Foldable]:
    parts: list[Any] = [part for model in models for part in model.modules()]
    return [part for part in parts if getattr(part, "moyo_folds", False)]


@contextmanager
def folded(parts: list[Foldable], bfloat16: bool | None) -> Iterator[None]:
    with ExitStack() as stack:
        for part in parts:
            stack.enter_context(part.folded(bfloat16))
        yield

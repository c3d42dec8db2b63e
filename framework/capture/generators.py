"""Notices code that saves, restores or seeds a random generator. No operator shows that, so a replay would skip it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

_SEEDING = {"manual_seed", "seed", "set_offset"}
_SAVING = {"get_state", "graphsafe_get_state", "clone_state"}
_RESTORING = {"set_state", "graphsafe_set_state"}


class GeneratorCalls:
    """They are methods of a type in C, so only a profile function sees them. It sees this thread's alone."""

    def __init__(self, is_paused: Callable[[], bool]) -> None:
        self._is_paused = is_paused
        self._called: set[str] = set()

    def _see(self, frame: Any, event: str, function: Any) -> None:
        if event == "c_call" and type(getattr(function, "__self__", None)) is torch.Generator and not self._is_paused():
            self._called.add(function.__name__)

    @contextmanager
    def watched(self) -> Iterator[None]:
        before: Any = sys.getprofile()
        sys.setprofile(self._see)
        try:
            yield
        finally:
            if hasattr(before, "enable"):  # cProfile
                before.enable()
            else:
                sys.setprofile(before)

    def objection(self, has_drawn: bool) -> str | None:
        """Without a draw in between, saving and restoring change nothing."""
        saves, restores = self._called & _SAVING, self._called & _RESTORING
        if self._called & _SEEDING or (restores and not saves):
            return "it seeds or sets a random generator"
        if saves and has_drawn:
            return "it saves and restores a random generator, as activation checkpointing does for dropout"
        return None

"""The switch of --compile. What it turns on needs torch's private parts, and so is imported only then."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import torch

from bundles import Bundle
from framework.capture.history import History
from framework.capture.hooks import CURRENT, Uncapturable
from framework.config.options import Options

if TYPE_CHECKING:
    from framework.capture.replays import Replays


class Compiler:
    """The arguments are those of `Replays`."""

    def __init__(self, bundle: Bundle, opt: Options, device: torch.device, context: Callable[[], Hashable]) -> None:
        self._arguments, self._options = (bundle, opt, device, context), vars(opt)
        self.history = History()
        self._replays: Replays | None = None

    def __reduce__(self) -> Any:
        return type(self), self._arguments

    @property
    def is_on(self) -> bool:
        return bool(self._options["compile"] or self._options["cuda_graphs"])

    def _opened(self) -> "Replays":
        if self._replays is None:
            try:
                from framework.capture.replays import Replays
            except (ImportError, AttributeError) as error:
                raise Uncapturable(f"torch {torch.__version__} lacks a part that it needs: {error}") from error
            self._replays = Replays(*self._arguments, self.history)
        return self._replays

    def call(self, name: str, function: Callable[..., Any], owner: Any, *arguments: Any) -> Any:
        """`function(owner, *arguments)`. The `name` is for messages, and always goes with the same two."""
        if not self.is_on or CURRENT.recorder is not None:
            return function(owner, *arguments)
        if name not in self.history.eager:
            try:
                replays = self._opened()
            except Uncapturable as refusal:
                self.history.eager[name] = str(refusal)
            else:
                return replays.call(name, function, owner, *arguments)
        self.explain(name, self.history.eager[name])
        return function(owner, *arguments)

    def expect(self, name: str, function: Callable[..., Any], owner: Any, *arguments: Any) -> None:
        """Such a call will come soon, so it can be compiled beside the next one that has to be."""
        if self.is_on and CURRENT.recorder is None and name not in self.history.eager:
            with suppress(Uncapturable):
                self._opened().expected[name] = function, owner, arguments

    def explain(self, name: str, reason: str) -> None:
        if self.is_on:
            self.history.explain(name, reason)

    def skips_no_users_code(self, *roots: Any) -> bool:
        """Whether the models and the `roots` can be replayed, and hold only Moyo's and torch's own Python."""
        with suppress(Uncapturable):
            return not self._opened().watch(*roots).has_users_code
        return False

"""The terms that the callback `extra_loss` adds to the loss of an algorithm's acting model."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from bundles import Bundle
from bundles.outputs import output_names
from framework.capture.hooks import refuse
from framework.errors import UsageError

_OF_ALGORITHMS = re.compile(r"policy|temperature|(q|value)\d*")


class ExtraLoss:
    def __init__(self, functions: Sequence[Callable[[dict[str, Any]], Any]], bundle: Bundle) -> None:
        self._functions = functions
        self._seen: dict[str, list[Tensor]] = defaultdict(list)
        # No algorithm trains these, so they are there for the terms.
        self.models = [key for key in bundle.trainable if not any(map(_OF_ALGORITHMS.fullmatch, output_names(key)))]

    def added_to(self, loss: Tensor, batch: dict[str, Any]) -> Tensor:
        refuse("it calls your extra_loss")
        for function in self._functions:
            given = function(batch)
            for name, term in (given if isinstance(given, Mapping) else {"extra_loss": given}).items():
                if not isinstance(term, Tensor) or term.numel() != 1:
                    kind = f"shape {list(term.shape)}" if isinstance(term, Tensor) else type(term).__name__
                    raise UsageError(f"extra_loss must return a tensor with one number, or a dict of them, not {kind}")
                if torch.is_grad_enabled() and not term.requires_grad and term.any():
                    raise UsageError(
                        f"the term {name!r} of extra_loss has no gradient, so it would change nothing. Compute it from "
                        'batch["distribution"] or agent.bundle: the other keys of the batch are constants'
                    )
                loss = loss + term.reshape(())
                self._seen[name].append(term.detach().reshape(()))
        return loss

    def joined_with(self, metrics: Mapping[str, Any]) -> dict[str, Any]:
        """The means of the terms since the last call."""
        if clashes := metrics.keys() & self._seen.keys():
            raise UsageError(f"extra_loss names a term {min(clashes)!r}, which is a metric of the algorithm: rename it")
        means = {name: torch.stack(terms).mean() for name, terms in self._seen.items()}
        self._seen.clear()
        return {**metrics, **means}

"""`--optim supervised`: each criterion compares its model's output with a recorded target."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, TypeGuard

from framework.capture.hooks import outside
from framework.config.defaults import Data
from framework.config.experience import RecordOptions
from framework.config.spaces_to_search import ON_RECORDS
from framework.errors import UsageError
from framework.updates.deferred import bundles, nn, torch
from framework.updates.rule import Rule, Sample, captured

if TYPE_CHECKING:
    from torch import Tensor

    from framework.learning.terms import Terms


class Supervised(Rule[RecordOptions]):
    """The target of a criterion is the sample's entry of the same name, or else `a`."""

    name = "supervised"
    data = Data.RECORDS
    options = RecordOptions
    search_space = ON_RECORDS
    takes_extra_loss = False
    stream = "records"
    tests_on_records = True
    gives_predictions = True

    def check(self) -> None:
        if not self.bundle.crits:
            raise UsageError("--optim supervised needs a criterion: pass crits= to the Bundle")

    def metrics(self) -> dict[str, bool]:
        known = dict.fromkeys(self.bundle.crits, False)
        for name, crit in self.bundle.crits.items():
            known |= {self._metric_name(name, crit, key): True for key in getattr(crit, "metric_names", ())}
            if _classifies(crit):
                known[self._accuracy_name(name)] = True
        return known

    def _metric_name(self, name: str, crit: object, key: str) -> str:
        """A second head with a built-in criterion must not replace the first one's metrics."""
        usual = (
            "policy"
            if isinstance(crit, bundles.NextMoves)
            else "value"
            if isinstance(crit, bundles.GameResult)
            else name
        )
        if name == usual or len(self.bundle.crits) == 1:
            return key
        return name if key == usual else f"{name}_{key}"

    def _accuracy_name(self, name: str) -> str:
        return "accuracy" if name == "policy" or len(self.bundle.crits) == 1 else f"{name}_accuracy"

    @captured
    def update(self, sample: Sample) -> dict[str, Any]:
        losses, scores = self.measure(self.bundle(_entry(sample, "s"), *self.bundle.crits), sample)
        self.learner.minimize(list(losses.values()), *self.bundle.crits)
        return losses | scores

    def measure(self, outputs: Sample, sample: Sample) -> tuple[dict[str, Terms], dict[str, Any]]:
        """The losses, and the other metrics."""
        crits = self.bundle.crits
        losses: dict[str, Terms] = {}
        scores: dict[str, Any] = {}
        for name, crit in crits.items():
            output = outputs[name]
            takes_a = name not in sample and (name == "policy" or len(crits) == 1)
            target = _fit(name, crit, output, _entry(sample, "a" if takes_a else name))
            # The legal moves are those of the policy. Another head may predict the opponent's.
            is_masked = getattr(crit, "takes_mask", False) and "mask" in sample and (name == "policy" or takes_a)
            mask = {"mask": sample["mask"]} if is_masked else {}
            losses[name] = self.learner.averages.of_loss(name, partial(crit, **mask) if mask else crit, output, target)
            if self.learner.on_predictions and name == (
                self.actor.name if self.actor.name in crits else next(iter(crits))
            ):
                outside(self.learner.predicted, output.detach(), target)
            if hasattr(crit, "metrics"):
                found = self.learner.averages.of_metrics(name, partial(crit.metrics, **mask), output.detach(), target)
                scores |= {self._metric_name(name, crit, key): value for key, value in found.items()}
            elif _classifies(crit):
                scores[self._accuracy_name(name)] = _accuracy(output, target, crit.ignore_index)
        return losses, scores


def _classifies(crit: object) -> TypeGuard[nn.CrossEntropyLoss | nn.NLLLoss]:
    return isinstance(crit, nn.CrossEntropyLoss | nn.NLLLoss)


def _is_elementwise(crit: object) -> bool:
    """Those that broadcast where the shapes differ. A subclass may reshape what it gets."""
    return type(crit) in (nn.MSELoss, nn.L1Loss, nn.SmoothL1Loss, nn.HuberLoss, nn.PoissonNLLLoss, nn.SoftMarginLoss)


def _entry(sample: Sample, key: str) -> Any:
    if key not in sample:
        raise UsageError(f"the sample has no {key!r}, only {', '.join(sample)}")
    return sample[key]


def _fit(name: str, crit: Any, output: Tensor, target: Any) -> Any:
    if not isinstance(target, torch.Tensor) or isinstance(crit, bundles.NextMoves):
        return target
    if _classifies(crit) and not target.is_floating_point():
        target = (target.squeeze(1) if target.ndim == output.ndim else target).long()
        wrong = target.shape != output.shape[:1] + output.shape[2:]
    elif _is_elementwise(crit):
        wrong = target.shape != output.shape
    else:
        # [B, 1] against [B] would broadcast to [B, B] and train on nonsense.
        same_numbers = target.shape != output.shape and target.squeeze().shape == output.squeeze().shape
        wrong = target.shape[:1] != output.shape[:1] or (same_numbers and target.is_floating_point())
    if wrong:
        raise bundles.BundleError(
            f"the output of {name!r} has shape {list(output.shape)}, its target {list(target.shape)}"
        )
    return target


def _accuracy(output: Tensor, target: Tensor, ignored: int) -> tuple[Tensor, Tensor]:
    """With the number of labels."""
    labels = target.argmax(1) if target.is_floating_point() else target
    count = (labels != ignored).sum()
    return 100 * (output.argmax(1) == labels).sum() / count.clamp(min=1), count

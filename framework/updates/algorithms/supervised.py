"""`--optim supervised`: each criterion compares its model's output with a recorded target."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeGuard

from framework.capture.hooks import outside
from framework.config.defaults import Data
from framework.config.experience import RecordOptions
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
    stream = "records"
    tests_on_records = True
    gives_predictions = True

    def check(self) -> None:
        if not self.bundle.crits:
            raise UsageError("--optim supervised needs a criterion: pass crits= to the Bundle")

    def metrics(self) -> dict[str, bool]:
        known = dict.fromkeys(self.bundle.crits, False)
        for name, crit in self.bundle.crits.items():
            known |= dict.fromkeys(getattr(crit, "metric_names", ()), True)
            if _classifies(crit):
                known[self._accuracy_name(name)] = True
        return known

    def _accuracy_name(self, name: str) -> str:
        return "accuracy" if name == "policy" or len(self.bundle.crits) == 1 else f"{name}_accuracy"

    @captured
    def update(self, sample: Sample) -> dict[str, Any]:
        crits = self.bundle.crits
        outputs = self.bundle(_entry(sample, "s"), *crits)
        losses: dict[str, Terms] = {}
        scores: dict[str, Any] = {}
        for name, crit in crits.items():
            output = outputs[name]
            takes_a = name not in sample and (name == "policy" or len(crits) == 1)
            target = _fit(name, crit, output, _entry(sample, "a" if takes_a else name))
            losses[name] = self.learner.averages.of_loss(name, crit, output, target)
            if self.learner.on_predictions and name == (
                self.actor.name if self.actor.name in crits else next(iter(crits))
            ):
                outside(self.learner.predicted, output.detach(), target)
            if hasattr(crit, "metrics"):
                scores |= self.learner.averages.of_metrics(name, crit.metrics, output.detach(), target)
            elif _classifies(crit):
                scores[self._accuracy_name(name)] = _accuracy(output, target, crit.ignore_index)
        self.learner.minimize(list(losses.values()), *crits)
        return losses | scores


def _classifies(crit: object) -> TypeGuard[nn.CrossEntropyLoss | nn.NLLLoss]:
    return isinstance(crit, nn.CrossEntropyLoss | nn.NLLLoss)


def _entry(sample: Sample, key: str) -> Any:
    if key not in sample:
        raise UsageError(f"the sample has no {key!r}, only {', '.join(sample)}")
    return sample[key]


def _fit(name: str, crit: Any, output: Tensor, target: Any) -> Any:
    if not isinstance(target, torch.Tensor):
        return target
    if _classifies(crit) and not target.is_floating_point():
        target = (target.squeeze(1) if target.ndim == output.ndim else target).long()
        wrong = target.shape != output.shape[:1] + output.shape[2:]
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

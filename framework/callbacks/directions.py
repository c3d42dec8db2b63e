"""Whether more of a metric is better, where that is known."""

import re
from collections.abc import Mapping
from typing import Any

# Whole names that have one meaning in the field. A part of a name says nothing: think of `recall_loss` and `loss_drop`.
_SCORES = "accuracy acc f1 auc auroc precision recall iou dice bleu return reward success is_success success_rate"
_ERRORS = "loss error mse rmse mae mape nll perplexity ppl wer cer"
_BY_NAME = dict.fromkeys(_SCORES.split(), True) | dict.fromkeys(_ERRORS.split(), False)


def direction_of(name: str, built_in: Mapping[str, bool], metrics: Mapping[str, Any]) -> bool | None:
    """`metrics` are the bundle's, of which one may give several numbers, as `f1` gives `f1_3`."""
    family = name if name in metrics else family_of(name, metrics)
    declared = getattr(metrics.get(family or ""), "higher_is_better", None)
    if declared is not None:
        return bool(declared)
    if name in built_in and name not in metrics:
        return built_in[name] and _BY_NAME.get(name.lower(), True)  # a criterion's or an environment's may be an error
    if family and name.removeprefix(f"{family}_").isdigit():
        name = family
    return _BY_NAME.get(re.sub("^(val|valid|validation|eval|test)[_/]", "", name.lower()))


def family_of(name: str, metrics: Mapping[str, Any]) -> str | None:
    return max((each for each in metrics if name.startswith(f"{each}_")), key=len, default=None)

"""The values that `moyo sweep` tries for a flag, in the form that its --space takes."""

from typing import Any


def span(low: float, high: float) -> dict[str, Any]:
    """In which each factor is as likely."""
    return {"low": low, "high": high, "log": True}


RATE = span(5e-5, 5e-3)
DISCOUNTS = [0.9, 0.95, 0.98, 0.99, 0.997]
ON_POLICY = {"alpha": RATE, "gamma": DISCOUNTS, "entropy_weight": span(1e-5, 3e-2)}
OFF_POLICY = {"alpha": RATE, "gamma": DISCOUNTS, "batchsize": [64, 128, 256], "return_steps": [1, 3, 5]}
ON_RECORDS = {"alpha": span(1e-5, 3e-2), "weight_decay": [0.0, 1e-4, 1e-3, 1e-2]}

"""Confidence intervals of a mean."""

from collections.abc import Sequence

import numpy as np

CONFIDENCE = 0.95


def interval(values: Sequence[float] | np.ndarray) -> tuple[float, float] | None:
    """Student's. With t = sqrt(n - 1) tan(x), its density is proportional to cos(x) ** (n - 2)."""
    if (n := len(values)) < 2:
        return None
    angles = np.linspace(0, np.pi / 2, 100_001)
    areas = np.cumsum(np.cos(angles) ** (n - 2))
    t = np.sqrt(n - 1) * np.tan(np.interp(CONFIDENCE * areas[-1], areas, angles))
    mean, margin = np.mean(values), t * np.std(values, ddof=1) / np.sqrt(n)
    return float(mean - margin), float(mean + margin)


def interval_text(values: Sequence[float] | np.ndarray) -> str:
    bounds = interval(values)
    return "" if bounds is None else f"{bounds[0]:.4g} to {bounds[1]:.4g}"

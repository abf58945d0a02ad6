"""Round numbers between which a histogram has its bars, and at which a slider stops."""

import math
from collections.abc import Sequence
from typing import Any

# Each is multiplied by a power of ten.
_GROWING_EDGES = (1, 1.5, 2, 3, 5, 7)
_EVEN_STEPS = (1, 2, 2.5, 5, 10)
_MOST_BARS = 40


def _round(value: float) -> float:
    """Removes floating-point noise, and returns a whole number as an int."""
    rounded = float(f"{value:.10g}")
    return int(rounded) if rounded.is_integer() else rounded


def _even(low: float, high: float, whole: bool) -> list[float]:
    """Returns edges at equal distances."""
    least = (high - low) / _MOST_BARS
    power = 10.0 ** math.floor(math.log10(least))
    step = next(factor * power for factor in _EVEN_STEPS if factor * power >= least * (1 - 1e-9))
    if whole:
        step = max(1, math.ceil(step))
    return [_round(n * step) for n in range(math.floor(low / step), math.ceil(_round(high / step)) + 1)]


def _growing(first: float, high: float, whole: bool) -> list[float]:
    """Returns 0, and then edges on a logarithmic scale from about `first` on."""
    powers = range(math.floor(math.log10(first)), math.floor(math.log10(high)) + 2)
    found = [_round(factor * 10.0**power) for power in powers for factor in _GROWING_EDGES]
    top = next(edge for edge in found if edge >= high)
    return [0, *(edge for edge in found if edge <= top and (not whole or edge == int(edge)))]


def edges(low: float, high: float, threshold: float, whole: bool) -> list[float]:
    """Returns edges that span `low` to `high`, with the threshold among them. `whole` asks for integers."""
    low = min(0, low, threshold)
    high = max(1, high, threshold if threshold <= 1 else 1.25 * threshold)
    if low == 0 and high > 100:  # a long tail
        found = _growing(1, high, whole)
    elif low == 0 and high == 1 and 0 < threshold < 0.2:  # a small share
        found = _growing(threshold / 10, high, whole)
    else:
        found = _even(low, high, whole)
    return sorted({*found, threshold})


def bars(lower_edges: Sequence[float], counts: Sequence[int]) -> list[dict[str, Any]]:
    """Returns a histogram's bars as the templates take them. The last one has no upper edge."""
    upper_edges = [*lower_edges[1:], None]
    return [
        {"from": lower, "below": upper, "count": count}
        for lower, upper, count in zip(lower_edges, upper_edges, counts, strict=True)
    ]

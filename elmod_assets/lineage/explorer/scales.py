"""Round numbers between which a histogram has its bars, and at which a slider stops."""

import math

_LADDER = (1, 1.5, 2, 3, 5, 7)
_STEPS = (1, 2, 2.5, 5, 10)
_BARS = 40


def _round(value: float) -> float:
    rounded = float(f"{value:.10g}")
    return int(rounded) if rounded.is_integer() else rounded


def _even(low: float, high: float, whole: bool) -> list[float]:
    least = (high - low) / _BARS
    power = 10.0 ** math.floor(math.log10(least))
    step = next(s * power for s in _STEPS if s * power >= least * (1 - 1e-9))
    step = max(1, math.ceil(step)) if whole else step
    return [_round(n * step) for n in range(math.floor(low / step), math.ceil(_round(high / step)) + 1)]


def _growing(first: float, high: float, whole: bool) -> list[float]:
    powers = range(math.floor(math.log10(first)), math.floor(math.log10(high)) + 2)
    rungs = [_round(rung * 10.0**power) for power in powers for rung in _LADDER]
    top = next(rung for rung in rungs if rung >= high)
    return [0, *(rung for rung in rungs if rung <= top and (not whole or rung == int(rung)))]


def edges(low: float, high: float, threshold: float, whole: bool) -> list[float]:
    """They span every value and the threshold, which is one of them. A long tail gets wider steps."""
    low, high = min(0, low, threshold), max(1, high, threshold if threshold <= 1 else 1.25 * threshold)
    if low == 0 and high > 100:
        found = _growing(1, high, whole)
    elif low == 0 and high == 1 and 0 < threshold < 0.2:
        found = _growing(threshold / 10, high, whole)
    else:
        found = _even(low, high, whole)
    return sorted({*found, threshold})

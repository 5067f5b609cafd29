"""Whether a figure has fallen, over a series of runs, by more than its noise."""

import math
from statistics import NormalDist, fmean, variance
from typing import NamedTuple

_FALSE_ALARMS = 0.025
# On millions of rows any change is beyond the noise.
_LEAST_FALL = 0.005
_RUNS_FOR_A_SPREAD = 4


class Fall(NamedTuple):
    start: int
    level_before: float
    clarity: float
    """The size of the step, weighed by the runs on each side of it."""


def find_fall(values: list[float], errors: list[float | None], series: int) -> Fall | None:
    """The clearest step down that lasts to the final value. `series` are searched in all, and share the false alarms.

    The noise is the standard error, or the spread among the runs before the step if that is larger.
    """
    falls, has_errors = [], None not in errors
    sampling = [(error or 0) ** 2 for error in errors]
    for start in range(1 if has_errors else _RUNS_FOR_A_SPREAD, len(values)):
        before, after = values[:start], values[start:]
        level, spread = fmean(before), variance(before) if start >= _RUNS_FOR_A_SPREAD else 0
        noise = [max(own, spread, 1e-12) for own in sampling]
        of_level = fmean(noise[:start]) / start
        z = (level - fmean(after)) / math.sqrt(of_level + fmean(noise[start:]) / len(after))
        needed = NormalDist().inv_cdf(1 - _FALSE_ALARMS / series / (len(values) - 1))
        is_still_low = level - values[-1] > max(2 * math.sqrt(of_level + noise[-1]), _LEAST_FALL)
        if is_still_low and z > (needed if has_errors else _student(needed, start - 1)):
            falls.append(Fall(start, level, (level - fmean(after)) * math.sqrt(start * len(after))))
    return max(falls, key=lambda fall: fall.clarity, default=None)


def _student(z: float, freedom: int) -> float:
    """Nearly the quantile of Student's t that has the tail of z."""
    return math.sqrt(freedom * math.expm1(z**2 * (freedom - 1.5) / (freedom - 1) ** 2))

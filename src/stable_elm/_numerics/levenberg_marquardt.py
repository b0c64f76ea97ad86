"""The Levenberg-Marquardt loop, for any least-squares problem that can solve its own steps.

A step solves (JᵀJ + λ diag JᵀJ) δ = Jᵀe. The damping λ falls after a step that lowers the cost, and
rises after one that does not. SciPy's ``least_squares`` is 2 to 3 times slower here, since it
cannot eliminate a record's initial state from the step.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import numpy as np

T = TypeVar("T")
_LEAST_DAMPING, _MOST_DAMPING = 1e-14, 1e4


def descended(
    point: T,
    cost: Callable[[T], float],
    steps_from: Callable[[T], Callable[[float], T]],
    n_steps: int,
    damping: float,
    has_settled: Callable[[list[float]], bool],
) -> T:
    """``steps_from`` linearises at a point, and gives the next point for any damping.

    A point that is not allowed has an infinite cost. ``has_settled`` sees the costs so far.
    """
    with np.errstate(all="ignore"):
        costs = [cost(point)]
        for _ in range(n_steps if np.isfinite(costs[0]) else 0):
            step, first = steps_from(point), damping
            while damping < _MOST_DAMPING:
                with suppress(np.linalg.LinAlgError):
                    if (value := cost(trial := step(damping))) < costs[-1]:
                        damping = max(damping / (5 if damping == first else 1.5), _LEAST_DAMPING)
                        break
                damping *= 4
            else:
                break
            point = trial
            costs.append(value)
            if has_settled(costs):
                break
    return point

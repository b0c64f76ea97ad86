"""A signal through a whole bank of second-order filters, compiled."""

from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.jit import compiled


@compiled
def filtered(sections: Array, x: Array, n_kept: int, sums_squares: bool) -> Any:
    """y[t] = b x[t] - f₁ y[t - 1] - f₂ y[t - 2] for each column [b, f₁, f₂] of ``sections``.

    Returns the last ``n_kept`` samples, the latest first: of y, or of the running sum of y².
    """
    b, f1, f2 = sections[0], sections[1], sections[2]
    last, before, total = np.zeros(len(b)), np.zeros(len(b)), np.zeros(len(b))
    kept = np.zeros((n_kept, len(b)))
    for t in range(len(x)):
        now = x[t] + 1e-30  # a response would else decay into subnormal numbers, which are slow
        for s in range(len(b)):
            last[s], before[s] = b[s] * now - f1[s] * last[s] - f2[s] * before[s], last[s]
        for s in range(len(b) * sums_squares):
            total[s] += last[s] ** 2
        if len(x) - t <= n_kept:
            row, shown = kept[len(x) - 1 - t], total if sums_squares else last
            for s in range(len(b)):
                row[s] = shown[s]
    return kept

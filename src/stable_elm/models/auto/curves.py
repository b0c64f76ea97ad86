"""Telling that many targets form a curve, and the few components on which its kernel is tuned."""

import numpy as np

from stable_elm._numerics.arrays import Rows
from stable_elm._numerics.sampling import subsample
from stable_elm._numerics.scaling import standardised
from stable_elm.models.outputs.curve import FEWEST_CURVES

_FEWEST_TARGETS = 10
_ROWS_TO_JUDGE = 500
_MOST_COMPONENTS, _LEAST_SIZE = 6, 0.15


def are_related(rows: Rows) -> bool:
    """Whether the targets' correlation matrix has at most a third of its possible rank."""
    Y = subsample(rows, _ROWS_TO_JUDGE).Y
    if Y.shape[1] < _FEWEST_TARGETS or len(Y) < FEWEST_CURVES:
        return False
    energy = np.linalg.svd(standardised(Y), compute_uv=False) ** 2
    n_varying = int(np.count_nonzero(np.ptp(Y, axis=0)))
    return bool(energy.sum() ** 2 < (energy @ energy) * min(n_varying, len(Y)) / 3)


def leading_components(rows: Rows) -> Rows:
    """For tuning. Each has the root of its size, so that the lesser ones get a say."""
    left, sizes, _ = np.linalg.svd(standardised(rows.Y), full_matrices=False)
    n_kept = min(int(np.sum(sizes >= _LEAST_SIZE * sizes[0])), _MOST_COMPONENTS)
    return rows.with_targets(left[:, :n_kept] * np.sqrt(sizes[:n_kept]))

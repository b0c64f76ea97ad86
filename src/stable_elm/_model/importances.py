"""How much a model's predictions depend on each column."""

import numpy as np

from stable_elm._data.targets import RealTargets
from stable_elm._model.fitted import Fitted
from stable_elm._numerics.arrays import Array
from stable_elm._numerics.sampling import shuffled_columns


def importances(fitted: Fitted, encoded: Array) -> Array:
    """Mean squared change in the predictions when one column is shuffled, as shares of 1."""
    base = fitted.mean(encoded)
    size = np.abs(base).max(axis=0) if isinstance(fitted.targets, RealTargets) else np.ones(1)
    changes = (
        (fitted.mean(shuffled_columns(encoded, span)) - base) / np.where(size, size, 1)
        for span in fitted.inputs.spans
    )
    shares = np.array([np.mean(change**2, axis=0) for change in changes])
    if isinstance(fitted.targets, RealTargets):  # each target has an equal say
        shares /= np.maximum(shares.sum(axis=0), 1e-300)
    total = shares.sum()
    return shares.sum(axis=1) / total if total else np.full(len(shares), 1 / len(shares))

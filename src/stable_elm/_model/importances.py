"""How much a model's predictions depend on each column."""

from collections.abc import Callable

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.sampling import shuffled_columns


def importances(
    predict: Callable[[Array], Array], encoded: Array, spans: list[slice], is_classes: bool
) -> Array:
    """Mean squared change in the predictions when one column is shuffled, as shares of 1."""
    base = predict(encoded)
    size = np.ones(1) if is_classes else np.abs(base).max(axis=0)
    changes = (
        (predict(shuffled_columns(encoded, span)) - base) / np.where(size, size, 1)
        for span in spans
    )
    shares = np.array([np.mean(change**2, axis=0) for change in changes])
    if not is_classes:  # each target has an equal say
        shares /= np.maximum(shares.sum(axis=0), 1e-300)
    total = shares.sum()
    return shares.sum(axis=1) / total if total else np.full(len(shares), 1 / len(shares))

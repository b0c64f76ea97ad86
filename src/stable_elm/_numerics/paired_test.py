"""The one paired test by which a richer model replaces a plainer one.

Both are scored on the same held-out rows. With dᵢ the loss that the richer one saves on row i, it
wins if Σ dᵢ > z √(Σ dᵢ²). The right side is z standard errors of that sum if the two were equally
good, so a gain that rests on a few rows does not count.
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from stable_elm._numerics.arrays import Array

T = TypeVar("T")


def beats(
    new: Array,
    old: Array,
    counts: Array,
    weights: Array | None = None,
    *,
    margin: float = 1.0,
    standard_errors: float = 1.0,
) -> bool:
    """Whether losses on the same rows fall by the factor ``margin``, and by more than chance.

    Each row stands for ``counts`` independent observations, and by default weighs as much.
    """
    weights, savings = counts if weights is None else weights, old - new
    per_count = np.divide(weights**2, counts, out=np.zeros(len(counts)), where=counts > 0)
    least = max(standard_errors * np.sqrt(per_count @ savings**2), (1 - margin) * (weights @ old))
    return bool(weights @ savings > least)


def choose(
    candidates: Sequence[T],
    losses: Sequence[Array],
    counts: Array,
    weights: Array | None = None,
    **test: float,
) -> T:
    """The simplest that no richer one `beats`. They come from the simplest to the richest."""
    for at, own in enumerate(losses):
        if not any(beats(richer, own, counts, weights, **test) for richer in losses[at + 1 :]):
            break
    return candidates[at]

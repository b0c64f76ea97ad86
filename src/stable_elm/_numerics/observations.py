"""How many observations stand behind weighted and repeated rows.

A weight says how much a row's error matters, and k copies of a row are one row of weight k.
Neither says more about the noise than the row did alone, so a distinct row is one observation.
The exception is a discrete table, in which separate measurements coincide by chance.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from stable_elm._numerics.arrays import Array

_DISAGREEING_SHARE = 0.1
_LOOKUP_REPEATS = 5
_LOOKUP_SHARE = 0.25
_MOST_DISCRETE_VALUES = 20
_FEW_ROWS = 8
_EVEN_ENOUGH = 0.8
_SLIGHT = 0.05  # of the weight of a heavy row
FEWEST_TO_LEAD = 5


@dataclass(frozen=True)
class Observations:
    """``counts[i]`` observations, each of weight ``weights[i]``."""

    counts: Array
    weights: Array

    @property
    def are_even(self) -> bool:
        """By Kish's number."""
        weights = self.weights / self.weights.max()
        return bool(
            (self.counts @ weights) ** 2
            > _EVEN_ENOUGH * self.counts.sum() * (self.counts @ weights**2)
        )

    @property
    def presence(self) -> Array:
        """1, but near 0 for a weight so slight that it should act like none."""
        if self.weights.min() > _SLIGHT * self.weights.max():
            return np.ones(len(self.weights))
        presence: Array = np.minimum(self.weights / (_SLIGHT * np.quantile(self.weights, 0.9)), 1)
        return presence

    def capped(self, fewest_to_lead: int = FEWEST_TO_LEAD) -> "Observations":
        """For averages of errors, which the luck of a few very heavy rows must not decide."""
        order = np.argsort(-self.weights)
        last = np.searchsorted(np.cumsum(self.counts[order]), fewest_to_lead - 1e-9)
        cap = self.weights[order[min(int(last), len(order) - 1)]]
        return Observations(self.counts, np.minimum(self.weights, cap))

    def effective(self, freedom: float) -> tuple[float, float]:
        """The number of equal observations that these are worth, and the weight of each.

        A fit with this many degrees of freedom gives weight w a leverage of about
        h = s w / (1 + s w), where s makes Σh = freedom. The number is (Σh)² / Σh²: Kish's for a
        stiff fit, and every observation for a fit that follows each.
        """
        counts, top = self.counts, float(self.weights.max())
        weights = self.weights / top
        if weights.min() > 1 - 1e-9:
            return float(counts.sum()), top
        freedom = float(np.clip(freedom, 1e-6, counts.sum() * (1 - 1e-6)))

        def excess(log_s: float) -> float:
            return float(counts @ (weights / (np.exp(-log_s) + weights))) - freedom

        # No leverage is above s w, and none below that of the least weight.
        least = float(np.log(freedom / (counts @ weights)))
        most = (
            min(np.log(freedom / (counts.sum() - freedom) / max(weights.min(), 1e-60)), 100) + 1e-6
        )
        log_s = brentq(excess, least - 1e-6, most, xtol=1e-10) if excess(most) > 0 else most
        spare = 1 / (1 + np.exp(log_s) * weights)
        ratios = weights * spare  # h / s
        squares = float(counts @ ratios**2)
        return float(counts @ ratios) ** 2 / squares, top * squares / float(
            counts @ (ratios * spare)
        )


def observations_per_row(
    hashes: Array, weights: Array, copies: Array, combinations: int, rows_per_entry: float = 1.0
) -> Array:
    """For distinct rows, or a sample of them: 1, or all the repeats where those are measurements.

    ``combinations`` is `input_combinations` of the rows.
    """
    are_counts = (weights == weights.round()).all()
    repeats: Array = weights if are_counts else np.maximum(copies, 1)
    is_covered = _LOOKUP_SHARE * combinations <= len(repeats) <= combinations
    if repeats.max() == 1 or (is_covered and repeats.mean() >= _LOOKUP_REPEATS):
        return repeats
    if not _coincide_by_chance(hashes, repeats, rows_per_entry):
        return np.ones(len(repeats))
    # Such a table may have been copied as well. Its many single rows then show how often.
    least = repeats.min()
    return repeats / least if np.sum(repeats == least) >= max(10, len(repeats) / 10) else repeats


def _coincide_by_chance(hashes: Array, repeats: Array, rows_per_entry: float) -> bool:
    """Whether the targets take few values, and repeated inputs often disagree on them."""
    targets = np.sort(hashes[:, 1])
    if 2 * (1 + np.count_nonzero(targets[1:] != targets[:-1])) > len(hashes):
        return False
    _, group, sizes = np.unique(hashes[:, 0], return_inverse=True, return_counts=True)
    n_repeated, n_disagreeing = np.sum(np.bincount(group, repeats) > 1), float(np.sum(sizes > 1))
    if rows_per_entry > 1:  # a sample seldom holds both sides, and a stray pair proves nothing
        n_disagreeing = max(n_disagreeing - 2, 0) * rows_per_entry
    return bool(n_disagreeing > _DISAGREEING_SHARE * n_repeated)


def input_combinations(X: Array) -> int:
    """How many rows the values of these columns could form; 0 if that is far more than are here.

    Where the rows cover them, the table is a look-up table, and new rows will repeat these.
    Neighbouring indicators that exclude each other, as a category's do, count as one column.
    """
    most, factors, taken = len(X) / _LOOKUP_SHARE, list[int](), None
    for column in X.T:
        if len(set(column[:: len(X) // 64 + 1].tolist())) > _MOST_DISCRETE_VALUES:
            return 0  # which spares most tables a sort
        values = np.unique(column)
        is_whole = (values == values.round()).all()
        if len(values) > min(_MOST_DISCRETE_VALUES, len(X) if is_whole else max(len(X) / 2, 1)):
            return 0
        is_indicator = values.tolist() == [0, 1]
        if is_indicator and taken is not None and not (taken & (column == 1)).any():
            taken |= column == 1
            factors[-1] += not taken.all()
        else:
            taken = column == 1 if is_indicator else None
            factors.append(len(values))
        if np.prod(factors) > most:  # of a handful of rows, columns often say the same thing
            return int(most) if len(X) <= _FEW_ROWS and np.ptp(X % 1) == 0 else 0
    return int(np.prod(factors))

"""Whether the targets depend on a column: an analysis of variance, before any model is fitted."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import special

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.fingerprints import input_keys
from stable_elm._runtime.values import cached_property
from stable_elm.io.columns import value_numbers

_N_BINS = 10
_MOST_CLASSES = 10
_MOST_LEVELS_TO_REMOVE = 30
_SIGNIFICANCE = 0.01


@dataclass(frozen=True)
class Association:
    """Both tables are as `plain_table` gives them."""

    inputs: pa.Table
    targets: pa.Table

    @cached_property
    def scores(self) -> Array:
        """Ranks of numbers, which no tail can sway, and indicators of the commonest classes."""
        parts = []
        for column in self.targets.columns:
            counts = np.bincount(values := value_numbers(column))
            if column.type == pa.string() or len(counts) <= _MOST_CLASSES:
                commonest = np.argsort(-counts, kind="stable")[:-1][:_MOST_CLASSES]
                parts.append(values[:, None] == commonest)
            else:
                parts.append((np.cumsum(counts) - counts / 2)[values, None])
        scores = np.hstack(parts, dtype=float)
        return (scores - scores.mean(axis=0)) / np.maximum(scores.std(axis=0), 1e-300)

    @property
    def is_sorted(self) -> bool:
        """Whether the first target holds classes, and the rows stand class by class."""
        steps = np.diff(values := value_numbers(self.targets.column(0)))
        is_labels = self.targets.column(0).type == pa.string() or values.max() < _MOST_CLASSES
        return bool(is_labels and np.count_nonzero(steps) == values.max())

    def is_shown_by(self, name: str) -> bool:
        """By itself, or once the plain effects of the other columns are removed."""
        return self._distinct._is_shown_by(name)

    @cached_property
    def _distinct(self) -> "Association":
        """Without copied rows, which would agree within any level."""
        columns = [*self.inputs.columns, *self.targets.columns]
        values = np.column_stack(list(map(value_numbers, columns))).astype(float)
        first = np.sort(np.unique(input_keys(values), return_index=True)[1])
        return Association(self.inputs.take(first), self.targets.take(first))

    def _is_shown_by(self, name: str) -> bool:
        # Coarse bins have the most power for a trend, and pairs of neighbours for a quick cycle.
        sizes = (
            {_N_BINS}
            if self.inputs[name].type == pa.string()
            else {3, _N_BINS, len(self.scores) // 2}
        )
        binnings, residuals = [self._bins(name, max(size, 1)) for size in sizes], self.scores
        if any(_differ_between(bins, residuals) for bins in binnings):
            return True
        others = [self._bins(other) for other in self.inputs.column_names if other != name]
        for other in 2 * [other for other in others if other.max() < _MOST_LEVELS_TO_REMOVE]:
            if _differ_between(other, residuals):
                residuals = residuals - _means(other, residuals)[other]
        return any(_differ_between(bins, residuals) for bins in binnings)

    def _bins(self, name: str, n_bins: int = _N_BINS) -> Array:
        values = value_numbers(column := self.inputs[name])
        if column.type == pa.string() or values.max() < n_bins:
            return values
        return values * n_bins // (values.max() + 1)


def _means(bins: Array, scores: Array) -> Array:
    sums = np.column_stack([np.bincount(bins, column) for column in scores.T])
    return sums / np.bincount(bins)[:, None]


def _differ_between(bins: Array, scores: Array) -> bool:
    """Fisher's F-test, pooled over the columns of ``scores``."""
    n_bins, width = bins.max() + 1, scores.shape[1]
    if not (width and 1 < n_bins < len(bins)):
        return False
    fitted = _means(bins, scores)[bins]
    between = np.sum((fitted - scores.mean(axis=0)) ** 2) / (n_bins - 1)
    within = np.sum((scores - fitted) ** 2) / (len(bins) - n_bins)
    degrees = width * (n_bins - 1), width * (len(bins) - n_bins)
    return bool(special.fdtrc(*degrees, between / max(within, 1e-12)) < _SIGNIFICANCE)

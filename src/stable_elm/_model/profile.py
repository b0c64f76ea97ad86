"""What the training inputs were like, beyond each column's summary."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stable_elm._data.batch import Batch
from stable_elm._numerics.arrays import Array, row_squares, whole_columns
from stable_elm._numerics.repeats import longest_holds
from stable_elm._numerics.sampling import subsample
from stable_elm._numerics.scaling import ColumnSummary, standardised
from stable_elm._runtime.values import changed

_ROWS_TO_JUDGE, _ROWS_KEPT = 1000, 300
_MOST_COLUMNS = 300


@dataclass(frozen=True)
class InputProfile:
    is_whole: Array  # of each encoded column
    dependence: Array  # of each column: the share of its variance that the others explain
    n_rows: int  # on which that was judged
    rows: Array  # stand-ins for a uniform sample; none unless the model holds training rows anyway
    holds: Array  # of each encoded column, as `longest_holds` gives them

    @classmethod
    def of(cls, batch: Batch, spans: list[slice], keeps_rows: bool) -> Self:
        sample = batch.sample
        X = subsample(sample, _ROWS_TO_JUDGE).X
        kept = subsample(sample, _ROWS_KEPT).X if keeps_rows else X[:0].copy()
        holds = longest_holds(sample.X, len(batch) / len(sample))
        return cls(whole_columns(sample.X), dependence(X, spans), len(X), kept, holds)

    @classmethod
    def unknown(cls, n_columns: int, width: int) -> Self:
        """It rests on no rows, so the next batch replaces it."""
        flags, holds = np.zeros(width, bool), np.zeros(width, int)
        return cls(flags, np.zeros(n_columns), 0, np.empty((0, width)), holds)

    def within(self, basis: Array, seen: ColumnSummary) -> Self:
        """With each sampled row replaced by the nearest of those that the model holds anyway."""
        if not (len(basis) and len(self.rows)):
            return changed(self, rows=self.rows[:0].copy())
        rows, held = map(seen.scaling("standard"), (self.rows, basis))
        return changed(self, rows=basis[np.argmin(row_squares(held) - 2 * rows @ held.T, axis=1)])

    def after(self, batch: Batch, spans: list[slice]) -> Self:
        sample = batch.sample
        if min(len(sample), _ROWS_TO_JUDGE) > self.n_rows:
            fresh = self.of(batch, spans, len(self.rows) > 0)
            return changed(fresh, is_whole=self.is_whole & fresh.is_whole)
        if not np.count_nonzero(self.is_whole):
            return self
        return changed(self, is_whole=self.is_whole & whole_columns(sample.X))


def dependence(X: Array, spans: list[slice]) -> Array:
    """Adjusted R² of a linear regression on the other columns; 0 where that cannot be told."""
    n, width = X.shape
    if width > min(_MOST_COLUMNS, n / 2):
        return np.zeros(len(spans))
    Z = standardised(X)
    correlation = Z.T @ Z / n
    np.fill_diagonal(correlation, 1 + 1e-6)
    precision = np.linalg.inv(correlation)
    left = 1 / precision.diagonal()[[span.start for span in spans]]
    for position, span in enumerate(spans):
        if span.stop - span.start > 1:
            left[position] = np.linalg.inv(precision[span, span]).diagonal().mean()
    return np.maximum(1 - left * (n - 1) / (n - width), 0)

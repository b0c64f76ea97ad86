"""What the training inputs were like, beyond each column's summary."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array, row_squares, whole_columns
from stable_elm._numerics.moments import Moments
from stable_elm._numerics.sampling import subsample
from stable_elm._numerics.scaling import ColumnSummary, standardised
from stable_elm._runtime.values import changed
from stable_elm.data.batch import Batch
from stable_elm.data.domain.collinearity import input_moments
from stable_elm.data.domain.repeats import FEWEST_ROWS, Repeats, longest_holds

_ROWS_TO_JUDGE, _ROWS_KEPT = 1000, 300
_MOST_COLUMNS = 300


@dataclass(frozen=True)
class InputProfile:
    is_whole: Array  # of each encoded column
    dependence: Array  # of each column: the share of its variance that the others explain
    n_rows: int  # on which that was judged
    rows: Array  # stand-ins for a uniform sample; none unless the model holds training rows anyway
    holds: Array  # of each encoded column, as `longest_holds` gives them
    repeats: Repeats | None = None  # of a first batch that is too small to judge, and all later
    moments: Moments | None = None

    @classmethod
    def of(cls, batch: Batch, spans: list[slice], keeps_rows: bool) -> Self:
        sample = batch.sample
        X = subsample(sample, _ROWS_TO_JUDGE).X
        kept = subsample(sample, _ROWS_KEPT).X if keeps_rows else X[:0].copy()
        repeats, holds = None, longest_holds(sample.X, len(batch) / len(sample), True)
        if len(X) < FEWEST_ROWS:
            repeats, holds = Repeats.none(X.shape[1]).after(X)
        facts = whole_columns(sample.X), dependence(X, spans), len(X), kept
        return cls(*facts, holds, repeats, input_moments(X, len(batch)))

    def within(self, basis: Array, seen: ColumnSummary) -> Self:
        """With each sampled row replaced by the nearest of those that the model holds anyway."""
        if not (len(basis) and len(self.rows)):
            return changed(self, rows=self.rows[:0].copy())
        rows, held = map(seen.scaling("standard"), (self.rows, basis))
        return changed(self, rows=basis[np.argmin(row_squares(held) - 2 * rows @ held.T, axis=1)])

    def after(self, batch: Batch, spans: list[slice]) -> Self:
        X, profile = batch.sample.X, self
        if min(len(X), _ROWS_TO_JUDGE) > self.n_rows:
            profile = self.of(batch, spans, len(self.rows) > 0)
        repeats, holds = (self.repeats or Repeats.none(X.shape[1])).after(X)
        holds = np.maximum(holds, self.holds) * (self.holds > 0)
        if len(X) >= FEWEST_ROWS:
            holds = np.maximum(holds, longest_holds(X, len(batch) / len(X), True)) * (holds > 0)
        some = X[:: -(-len(X) // _ROWS_TO_JUDGE)]
        return changed(
            profile,
            is_whole=self.is_whole & whole_columns(X) if self.is_whole.any() else self.is_whole,
            holds=holds,
            repeats=repeats,
            moments=self.moments and input_moments(some, len(batch), self.moments),
        )

    def dependence_in(self, spans: list[slice], rows: Array) -> Array:
        """From whichever knows most rows: the moments, these, or the largest batch."""
        if self.moments and self.moments.count > max(self.n_rows, len(rows)):
            return _dependence(self.moments.matrix, self.moments.count, spans)
        return dependence(rows, spans) if len(rows) > self.n_rows else self.dependence


def dependence(X: Array, spans: list[slice]) -> Array:
    """Adjusted R² of a linear regression on the other columns; 0 where that cannot be told."""
    if X.shape[1] > min(_MOST_COLUMNS, len(X) / 2):
        return np.zeros(len(spans))
    Z = standardised(X)
    return _dependence(Z.T @ Z, len(X), spans)


def _dependence(scatter: Array, n: float, spans: list[slice]) -> Array:
    if (width := len(scatter)) > n / 2:
        return np.zeros(len(spans))
    sizes = np.sqrt(np.maximum(scatter.diagonal(), 1e-300))
    correlation = scatter / sizes / sizes[:, None]
    np.fill_diagonal(correlation, 1 + 1e-6)
    precision = np.linalg.inv(correlation)
    left = 1 / precision.diagonal()[[span.start for span in spans]]
    for position, span in enumerate(spans):
        if span.stop - span.start > 1:
            left[position] = np.linalg.inv(precision[span, span]).diagonal().mean()
    return np.maximum(1 - left * (n - 1) / (n - width), 0)


# Of a fit whose records still wait.
NO_PROFILE = InputProfile(np.empty(0, bool), np.empty(0), 0, np.empty((0, 0)), np.empty(0, int))

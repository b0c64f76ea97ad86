"""What the training inputs were like, beyond each column's summary."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.sampling import thinned
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm._runtime.values import changed

_ROWS_TO_JUDGE, _ROWS_KEPT = 1000, 300
_MOST_COLUMNS = 300


@dataclass(frozen=True)
class InputProfile:
    is_whole: Array  # of each encoded column
    dependence: Array  # of each column: the share of its variance that the others explain
    n_rows: int  # on which that was judged
    rows: Array  # a uniform sample; none unless the model holds training rows anyway

    @classmethod
    def of(cls, sample: Rows, spans: list[slice], keeps_rows: bool) -> Self:
        X = thinned(sample, _ROWS_TO_JUDGE).X
        kept = thinned(sample, _ROWS_KEPT).X if keeps_rows else X[:0].copy()
        return cls(_are_whole(sample.X), dependence(X, spans), len(X), kept)

    def after(self, sample: Rows, spans: list[slice]) -> Self:
        profile = self
        if min(len(sample), _ROWS_TO_JUDGE) > self.n_rows:
            profile = self.of(sample, spans, len(self.rows) > 0)
        elif not np.count_nonzero(self.is_whole):
            return self
        return changed(profile, is_whole=self.is_whole & _are_whole(sample.X))


def _are_whole(X: Array) -> Array:
    return np.asarray((X.round() == X).all(axis=0))


def dependence(X: Array, spans: list[slice]) -> Array:
    """Adjusted R² of a linear regression on the other columns; 0 where that cannot be told."""
    summary = ColumnSummary.of(X, np.ones(len(X)))
    n, width = X.shape
    if width > min(_MOST_COLUMNS, n / 2):
        return np.zeros(len(spans))
    Z = summary.scaling("standard")(X)
    correlation = Z.T @ Z / n
    np.fill_diagonal(correlation, 1 + 1e-6)
    precision = np.linalg.inv(correlation)
    left = 1 / precision.diagonal()[[span.start for span in spans]]
    for position, span in enumerate(spans):
        if span.stop - span.start > 1:
            left[position] = np.linalg.inv(precision[span, span]).diagonal().mean()
    return np.maximum(1 - left * (n - 1) / (n - width), 0)

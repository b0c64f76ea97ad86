"""Finding the values of a batch that cannot be measurements, in its inputs and its targets."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import special

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.sampling import subsample
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm.data.batch import Batch
from stable_elm.data.outliers.causes import have_a_cause
from stable_elm.data.outliers.univariate import MOST_OUTLIERS, may_hold_outliers, outliers_among

# Columns are numbered as in [encoded inputs | targets].
BadValues = dict[int, Array]

_N_PROBES = 256
_LEAST_TARGET_RATIO, _LEAST_INPUT_RATIO = 5.0, 15.0  # inputs often have real, long tails
_MOST_OUTLIER_SHARE = 0.1
_FEWEST_REAL_ZEROS = 3
_N_TAIL_VALUES = 40
_MOST_ROWS = 2000
_N_STAND_INS = 31


def cells_of(rows: Rows, column: int) -> Array:
    n_inputs = rows.X.shape[1]
    return rows.X[:, column] if column < n_inputs else rows.Y[:, column - n_inputs]


def is_spoiled(rows: Rows, bad: BadValues) -> Array:
    flags = np.zeros(len(rows), bool)
    for column, values in bad.items():
        flags |= np.isin(cells_of(rows, column), values)
    return flags


def least_ratio(column: int, n_inputs: int) -> float:
    return _LEAST_INPUT_RATIO if column < n_inputs else _LEAST_TARGET_RATIO


def telling_rows(summary: ColumnSummary, column: int) -> float:
    """How many rows show a column's tail: few, if most sit at one end, as zero claims do."""
    mean, deviation = summary.mean[column], summary.deviation[column]
    gap = min(mean - summary.low[column], summary.high[column] - mean)
    return float(summary.n_rows * (gap / np.hypot(gap, deviation)) ** 2) if deviation else 0.0


def ends_of(batch: Batch) -> tuple[Array, Array]:
    low, high = batch.target_range
    return np.concatenate([batch.summary.low, low]), np.concatenate([batch.summary.high, high])


@dataclass(frozen=True)
class Known:
    """What earlier batches showed of the columns."""

    summary: ColumnSummary
    outliers: tuple[tuple[int, float], ...]

    def values(self, column: int) -> Array:
        """Stand-ins for the learned values, with their mean, deviation and range."""
        summary, n = self.summary, min(self.summary.n_rows, _N_STAND_INS)
        ends = summary.low[column], summary.high[column]
        normal = special.ndtri((np.arange(n) + 0.5) / n)
        body = np.clip(summary.mean[column] + summary.deviation[column] * normal, *ends)
        return np.r_[ends, body, [value for at, value in self.outliers if at == column]]


def bad_values(batch: Batch, is_judged: Array, known: Known | None) -> BadValues:
    low, high = ends_of(batch)
    if known:
        is_doubtful = (low < known.summary.low) | (high > known.summary.high)
    else:
        probe = batch.sample[:: -(-len(batch.sample) // _N_PROBES)]
        is_doubtful = may_hold_outliers(np.hstack([probe.X, probe.Y]), low, high)
    n_inputs, n_known = len(batch.summary.low), known.summary.n_rows if known else 0

    def judged(column: int, tails: Array) -> tuple[Array, Array]:
        distinct = np.unique(np.concatenate([cells_of(batch.sample, column), tails]))
        n_values = len(distinct) * batch.n_distinct / len(batch.sample)
        if known:
            distinct = np.union1d(distinct, known.values(column))
            n_values += telling_rows(known.summary, column)
        codes, outliers = outliers_among(distinct, n_values, least_ratio(column, n_inputs))
        if known is None:
            return codes, outliers
        least, most = known.summary.low[column], known.summary.high[column]
        return codes[(codes < least) | (codes > most)], outliers[
            (outliers < least) | (outliers > most)
        ]

    columns = np.flatnonzero(is_doubtful & is_judged).tolist()
    far = {column: judged(column, np.array([low[column], high[column]])) for column in columns}
    far = {column: far_ones for column, far_ones in far.items() if any(map(len, far_ones))}
    if far and not batch.is_complete:  # the sample may lack the values that bridge a gap
        far = {column: judged(column, tails) for column, tails in _tails(batch, far).items()}
    bad = {
        column: np.r_[codes, _unexplained(batch, column, outliers, n_known)]
        for column, (codes, outliers) in far.items()
    }
    return {
        column: present
        for column, values in bad.items()
        if len(present := values[(low[column] <= values) & (values <= high[column])])
    }


def _tails(batch: Batch, columns: Iterable[int]) -> dict[int, Array]:
    """The least and the greatest distinct values among all the rows."""
    chosen = list(columns)

    def ends(values: Array) -> Array:
        distinct = np.unique(values)
        return np.union1d(distinct[:_N_TAIL_VALUES], distinct[-_N_TAIL_VALUES:])

    tails = batch.source.fold(
        lambda rows, _: [ends(cells_of(rows, column)) for column in chosen],
        lambda first, second: [ends(np.r_[a, b]) for a, b in zip(first, second, strict=True)],
        "Screening",
    )
    assert tails is not None
    return dict(zip(chosen, tails, strict=True))


def _unexplained(batch: Batch, column: int, outliers: Array, n_known: int) -> Array:
    """The outliers, unless they are common, are zeros that recur, or have a cause."""
    if not len(outliers):
        return outliers
    rows = batch.source.fold(
        lambda rows, _: rows[np.flatnonzero(is_spoiled(rows, {column: outliers}))[:_MOST_ROWS]],
        lambda first, second: first.joined(second)[:_MOST_ROWS],
        "Screening",
    )
    assert rows is not None
    is_usual = ~is_spoiled(batch.sample, {column: outliers})
    n_rows = max(len(rows := rows.merged()), (1 - is_usual.mean()) * batch.n_distinct)
    if np.count_nonzero(cells_of(rows, column) == 0) >= _FEWEST_REAL_ZEROS:
        return _unexplained(batch, column, outliers[outliers != 0], n_known)
    if n_rows > max(_MOST_OUTLIER_SHARE * (batch.n_distinct + n_known), 1):
        return outliers[:0]
    others = subsample(batch.sample[is_usual], _MOST_ROWS)
    if len(others) < _N_STAND_INS:  # too few to show what is usual
        is_a_setting = column < rows.X.shape[1] and len(rows) > MOST_OUTLIERS
        return outliers[:0] if is_a_setting else outliers
    beside = (np.delete(np.hstack([part.X, part.Y]), column, axis=1) for part in (rows, others))
    return outliers[:0] if have_a_cause(*beside) else outliers

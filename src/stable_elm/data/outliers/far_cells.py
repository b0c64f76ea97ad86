"""The far values of a batch, in its inputs and its targets, whatever then becomes of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm.data.batch import Batch
from stable_elm.data.outliers.univariate import (
    LEAST_INPUT_RATIO,
    LEAST_TARGET_RATIO,
    may_hold_outliers,
    outliers_among,
)

# By column, numbered as in [encoded inputs | targets].
ColumnValues = dict[int, Array]
FarValues = dict[int, tuple[Array, Array]]  # the codes, and the others

_N_PROBES = 256  # rows for a first look, which clears most columns
_N_TAIL_VALUES = 40
_N_STAND_INS = 31


def cells_of(rows: Rows, column: int) -> Array:
    n_inputs = rows.X.shape[1]
    return rows.X[:, column] if column < n_inputs else rows.Y[:, column - n_inputs]


def holds_any(rows: Rows, values: ColumnValues) -> Array:
    flags = np.zeros(len(rows), bool)
    for column, own in values.items():
        flags |= np.isin(cells_of(rows, column), own)
    return flags


@dataclass(frozen=True)
class Learned:
    """What earlier batches showed of the columns. A later value is judged among those."""

    summary: ColumnSummary
    doubted: tuple[tuple[int, float], ...] = ()  # far values that were left out

    def far_among(
        self, column: int, values: Array, n_values: float, ratio: float
    ) -> tuple[Array, Array]:
        """As `outliers_among`, with stand-ins that have the learned mean, deviation and range."""
        summary, n = self.summary, min(self.summary.n_rows, _N_STAND_INS)
        mean, deviation = summary.mean[column], summary.deviation[column]
        low, high = summary.low[column], summary.high[column]
        body = np.clip(mean + deviation * special.ndtri((np.arange(n) + 0.5) / n), low, high)
        doubted = [value for at, value in self.doubted if at == column]
        # Few rows show the tail if most sit at one end, as zero claims do.
        gap = min(mean - low, high - mean)
        n_values += summary.n_rows * (gap / np.hypot(gap, deviation)) ** 2 if deviation else 0
        distinct = np.unique(np.r_[values, low, high, body, doubted])
        codes, others = (
            far[((far < low) | (far > high)) & np.isin(far, values)]
            for far in outliers_among(distinct, n_values, ratio)
        )
        return codes, others


def far_values(
    batch: Batch, is_judged: Callable[[], Array], learned: Learned | None = None
) -> FarValues:
    """Each column is looked at by itself, so the time is linear in the columns."""
    sample, n_inputs = batch.sample, len(batch.summary.low)
    low = np.concatenate([batch.summary.low, batch.target_range[0]])
    high = np.concatenate([batch.summary.high, batch.target_range[1]])
    if learned:
        is_doubtful = (low < learned.summary.low) | (high > learned.summary.high)
    else:
        probe = sample[:: -(-len(sample) // _N_PROBES)]
        is_doubtful = may_hold_outliers(np.hstack([probe.X, probe.Y]), low, high)

    if not is_doubtful.any():
        return {}

    def judged(ends: ColumnValues) -> FarValues:
        found = {}
        for column, own in ends.items():
            distinct = np.unique(np.concatenate([cells_of(sample, column), own]))
            ratio = LEAST_INPUT_RATIO if column < n_inputs else LEAST_TARGET_RATIO
            test = partial(learned.far_among, column) if learned else outliers_among
            found[column] = test(distinct, len(distinct) * batch.n_distinct / len(sample), ratio)
        return {column: far for column, far in found.items() if any(map(len, far))}

    columns = np.flatnonzero(is_doubtful & is_judged()).tolist()
    far = judged({column: np.array([low[column], high[column]]) for column in columns})
    # The sample may lack the values that bridge a gap.
    return judged(_tails(batch, far)) if far and not batch.is_complete else far


def _tails(batch: Batch, columns: Iterable[int]) -> ColumnValues:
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

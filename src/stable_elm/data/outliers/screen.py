"""What becomes of far values, in every family. A value is judged by what it does.

- A far input becomes a blank with an indicator. That is right whether it is a code or real, and it
  costs no row.
- A far target is wrong only if it is a code or stands alone, and the inputs do not explain it. It
  then costs its row. A value that recurs is real.
- In a later batch the encoding is frozen, so a far input is judged as a target is. A value that is
  left out is remembered, and is learned when it comes again.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.sampling import subsample
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm._runtime.checks import listing
from stable_elm._runtime.values import cached_property, changed
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.data.batch import Batch
from stable_elm.data.encoding.inputs import Inputs
from stable_elm.data.outliers.causes import have_a_cause
from stable_elm.data.outliers.far_cells import (
    ColumnValues,
    FarValues,
    Learned,
    cells_of,
    far_values,
    holds_any,
)
from stable_elm.data.outliers.other_units import in_other_units
from stable_elm.data.outliers.univariate import LEAST_TARGET_RATIO, MOST_OUTLIERS, REMEDY
from stable_elm.data.targets import Labels, RealTargets

Predict = Callable[[Array], Array]

_MOST_ROWS = 2000  # among which a cause is sought
_LARGEST_REAL_CODE = 1e6  # 9,999 may be a price and 65,535 a full scale, but -9999 is neither


@dataclass(frozen=True)
class ScreenedColumns:
    """The columns of [encoded inputs | targets], and which of them hold measurements."""

    inputs: Inputs
    targets: RealTargets | Labels
    judges_inputs: bool = True

    @cached_property
    def _sources(self) -> dict[int, int]:
        """For the encoded column of each number or date, its position in the table."""
        if self.inputs.projection or not self.judges_inputs:
            return {}
        pairs = enumerate(zip(self.inputs.spans, self.inputs.kinds, strict=True))
        return {span.start: at for at, (span, kind) in pairs if kind in ("number", "date")}

    @cached_property
    def n_inputs(self) -> int:
        return self.inputs.spans[-1].stop

    @cached_property
    def _is_date(self) -> Array:
        flags, kinds = np.zeros(self.n_inputs + self.targets.width, bool), self.inputs.kinds
        flags[[column for column, at in self._sources.items() if kinds[at] == "date"]] = True
        return flags

    def is_judged(self, with_dates: bool) -> Array:
        flags = np.zeros(self.n_inputs + self.targets.width, bool)
        flags[list(self._sources)] = True
        flags[self.n_inputs :] = isinstance(self.targets, RealTargets)
        return flags & (with_dates | ~self._is_date)

    def name(self, column: int) -> str:
        if column < self.n_inputs:
            return f"column {self.inputs.labels[self._sources[column]]!r}"
        if self.targets.names:
            return f"target {self.targets.names[column - self.n_inputs]!r}"
        return "y" if self.targets.width == 1 else f"column {column - self.n_inputs} of y"

    def described(self, found: ColumnValues) -> str:
        parts = [
            f"{' and '.join(f'{value:.10g}' for value in values[:3])} in {self.name(column)}"
            for column, values in list(found.items())[:4]
        ]
        return "; ".join(parts) + f"; and {len(found) - 4:,} more columns" * (len(found) > 4)

    def with_blanks(self, far: FarValues, sample: Rows) -> Inputs:
        """Inputs that read their far values as missing cells, now and in later rows."""
        found = {at: np.sort(np.r_[values]) for at, values in far.items() if at < self.n_inputs}
        if not found:
            return self.inputs
        warn(
            f"Values far from all the others count as missing: {self.described(found)}. {REMEDY}",
            DataWarning,
        )
        codes = list(self.inputs.codes(sample.X))
        for column, values in found.items():
            measured = sample.X[~np.isin(sample.X[:, column], values), column]
            codes[self._sources[column]] = replace(
                codes[self._sources[column]],
                missing_codes=tuple(values.tolist()),
                flags_missing=True,
                fill=float(np.quantile(measured, 0.5, method="lower")),
            )
        return self.inputs.with_codes(codes)

    def wrong_targets(self, batch: Batch, far: FarValues) -> ColumnValues:
        """Of a first batch."""
        of_targets = {at: values for at, values in far.items() if at >= self.n_inputs}
        # An outage is no cause: neither the dates of one, nor the codes that it leaves elsewhere.
        may_explain = ~(self._is_date[: self.n_inputs] | self.inputs.is_token)
        coded = {at: codes for at, (codes, _) in far.items() if at < self.n_inputs}
        others = subsample(batch.sample[~holds_any(batch.sample, _all(of_targets))], _MOST_ROWS)

        def is_explained(column: int, rows: Rows) -> bool:
            causes = may_explain.copy()
            causes[[at for at, codes in coded.items() if np.isin(rows.X[:, at], codes).any()]] = 0
            most_alike = len(rows) if len(rows) > 1 else np.inf
            return have_a_cause(rows.X[:, causes], others.X[:, causes], most_alike)

        return _wrong(batch, of_targets, is_explained)

    def without(self, batch: Batch, wrong: ColumnValues) -> Batch | None:
        """None if no row is left."""
        if not wrong:
            return batch
        kept = batch.without(partial(holds_any, values=wrong))
        warn(
            f"Left {batch.n_given - (kept.n_given if kept else 0):,} rows out of the fit, since "
            f"they hold values far from all the others: {self.described(wrong)}. {REMEDY}",
            DataWarning,
        )
        return kept


def _all(far: FarValues) -> ColumnValues:
    return {column: np.r_[values] for column, values in far.items()}


def _wrong(
    batch: Batch,
    far: FarValues,
    is_explained: Callable[[int, Rows], bool],
    doubted: tuple[tuple[int, float], ...] = (),
) -> ColumnValues:
    """Those of the far values that are codes or stand alone, and that nothing explains."""
    if not far:
        return {}
    every = _all(far)
    rows = batch.source.fold(
        lambda rows, _: rows[np.flatnonzero(holds_any(rows, every))[:_MOST_ROWS]],
        lambda first, second: first.joined(second)[:_MOST_ROWS],
        "Screening",
    )
    assert rows is not None
    rows = rows.merged()

    def is_wrong(column: int, value: float) -> bool:
        own, is_code = rows[cells_of(rows, column) == value], value in far[column][0]
        if is_code and not 0 < value < _LARGEST_REAL_CODE:
            return True
        is_alone = len(own) <= 1 and (column, value) not in doubted
        return (is_code or is_alone) and not (len(own) and is_explained(column, own))

    wrong = {at: np.array([x for x in np.sort(xs) if is_wrong(at, x)]) for at, xs in every.items()}
    return {column: values for column, values in wrong.items() if len(values)}


@dataclass(frozen=True)
class Screen:
    """What later batches are judged by, beside the summary of the inputs."""

    targets: ColumnSummary | None = None  # None for classes
    outliers: tuple[tuple[int, float], ...] = ()  # left out; more like them will show them real
    n_far_rows: int = 0  # the latest rows, if all of them were left out

    def after(self, batch: Batch) -> Self:
        """With the batch's real targets."""
        sample, (low, high) = batch.sample, batch.target_range
        summary = ColumnSummary.of(sample.Y, sample.weights)
        summary = changed(
            summary, n_rows=len(batch), weight=batch.summary.weight, low=low, high=high
        )
        if self.targets is None:
            return changed(self, targets=summary.rounded_outwards())
        merged = self.targets.merge(summary)
        is_inside = self.targets.holds(low, high)
        return changed(self, targets=merged if is_inside else merged.rounded_outwards())

    def without_codes(self, Y: Array) -> Array:
        """Measured targets, with NaN for those that are codes beside the learned ones."""
        if self.targets is None:
            return Y
        Y, learned = Y.astype(float), Learned(self.targets)
        for column, values in enumerate(Y.T):
            known = values[~np.isnan(values)]
            codes = learned.far_among(column, known, len(known), LEAST_TARGET_RATIO)[0]
            values[np.isin(values, codes)] = np.nan
        return Y

    def passed(
        self, batch: Batch, seen: ColumnSummary, columns: ScreenedColumns, predict: Predict
    ) -> tuple[Batch | None, Self]:
        """A later batch without its wrong rows, and the screen for the next. It may refuse."""
        is_inside = seen.holds(batch.summary.low, batch.summary.high) and (
            self.targets is None or self.targets.holds(*batch.target_range)
        )
        if len(batch) == 1 and is_inside:
            return batch, changed(self, n_far_rows=0) if self.n_far_rows else self
        no_targets = ColumnSummary.of_row(np.zeros(columns.targets.width), 1.0)
        known = seen.beside(self.targets or no_targets)
        is_judged = columns.is_judged(with_dates=False)  # dates are meant to move on

        def is_predicted(column: int, rows: Rows) -> bool:
            if (target := column - columns.n_inputs) < 0:
                return False
            if ((seen.high < rows.X) & columns.inputs.is_token).all(axis=0).any():
                return len(rows) > 1  # a new level sets them apart
            truth = rows.Y[:, target]
            misses = np.abs(predict(rows.X)[:, target] - truth)
            return bool((misses < np.abs(truth - known.mean[column]) / 2).all())

        far = (
            {} if is_inside else far_values(batch, lambda: is_judged, Learned(known, self.outliers))
        )
        wrong = _wrong(batch, far, is_predicted, self.outliers)
        kept = columns.without(batch, wrong)
        if kept and columns.judges_inputs and len(kept) + self.n_far_rows > MOST_OUTLIERS:
            for column in in_other_units(kept, known, is_judged, predict).tolist():
                raise ValueError(_other_units(kept, known, column, columns))

        fresh = [(at, x) for at, xs in wrong.items() for x in xs.tolist() if x not in far[at][0]]
        outliers = tuple(
            (at, x)
            for at, x in (*self.outliers, *fresh)
            if not known.low[at] <= x <= known.high[at]
        )
        n_far_rows = 0 if kept or not fresh else self.n_far_rows + len(batch)
        return kept, changed(self, outliers=outliers, n_far_rows=n_far_rows)


def _other_units(batch: Batch, known: ColumnSummary, column: int, columns: ScreenedColumns) -> str:
    cells = cells_of(batch.sample, column)
    ends = listing(float(f"{end:.4g}") for end in np.unique([cells.min(), cells.max()]))
    return (
        f"In these rows {columns.name(column)} seems to be in other units: it reaches {ends}, "
        f"where the model learned {known.mean[column]:.4g} ± {known.deviation[column]:.3g}. "
        "Nothing was learned. Convert it; or, if the change is real, fit again on all the rows "
        "or set drop_outliers=False (--keep-outliers)."
    )

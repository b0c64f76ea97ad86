"""The one screen of every family: what it remembers, leaves out and refuses."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm._runtime.checks import listing
from stable_elm._runtime.values import cached_property, changed
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.data.batch import Batch, NoRowsError
from stable_elm.data.encoding.inputs import Inputs
from stable_elm.data.outliers.bad_cells import BadValues, Known, bad_values, is_spoiled
from stable_elm.data.outliers.other_units import in_other_units
from stable_elm.data.outliers.univariate import is_spelled_as_code
from stable_elm.data.targets import Labels, RealTargets

_MOST_BLANKED_SHARE = 0.1
_REMEDY = "If they are real, set drop_outliers=False."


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

    def is_judged(self, with_dates: bool) -> Array:
        flags, kinds = np.zeros(self.n_inputs + self.targets.width, bool), self.inputs.kinds
        flags[[c for c, at in self._sources.items() if with_dates or kinds[at] != "date"]] = True
        flags[self.n_inputs :] = isinstance(self.targets, RealTargets)
        return flags

    def name(self, column: int) -> str:
        if column < self.n_inputs:
            return f"column {self.inputs.labels[self._sources[column]]!r}"
        if self.targets.names:
            return f"target {self.targets.names[column - self.n_inputs]!r}"
        return "y" if self.targets.width == 1 else f"column {column - self.n_inputs} of y"

    def described(self, bad: BadValues) -> str:
        parts = [
            f"{' and '.join(f'{value:.10g}' for value in values[:3])} in {self.name(column)}"
            for column, values in list(bad.items())[:4]
        ]
        return "; ".join(parts) + f"; and {len(bad) - 4:,} more columns" * (len(bad) > 4)

    def with_blanks_for(self, bad: BadValues, batch: Batch) -> Inputs:
        """Inputs that read their bad values as missing cells, now and in later rows.

        A model with no encoder stays a function of plain numbers while that costs few rows.
        """
        inputs, sample = self.inputs, batch.sample
        bad = {column: values for column, values in bad.items() if column < self.n_inputs}
        if not bad or not (inputs.encoding or is_spoiled(sample, bad).mean() > _MOST_BLANKED_SHARE):
            return inputs
        warn(
            f"Values far from all the others count as missing: {self.described(bad)}. {_REMEDY}",
            DataWarning,
        )
        codes = list(inputs.codes(sample.X))
        for column, values in bad.items():
            measured = sample.X[~np.isin(sample.X[:, column], values), column]
            codes[self._sources[column]] = replace(
                codes[self._sources[column]],
                missing_codes=tuple(values.tolist()),
                flags_missing=True,
                fill=float(np.quantile(measured, 0.5, method="lower")),
            )
        return inputs.with_codes(codes)


def first_bad_values(batch: Batch, columns: ScreenedColumns) -> BadValues:
    return bad_values(batch, columns.is_judged(with_dates=True), None)


def without(batch: Batch, bad: BadValues, columns: ScreenedColumns) -> Batch | None:
    """None if no row is left."""
    if not bad:
        return batch
    try:
        source = batch.source.map(lambda rows: rows[~is_spoiled(rows, bad)])
        kept = Batch.survey(source, len(batch.sample), batch.forgetting)
    except NoRowsError:
        kept = None
    n_rows = len(batch) - len(kept or ())
    if batch.is_complete:  # its source has each set of copies as one row
        n_rows = int(batch.sample.n_copies[is_spoiled(batch.sample, bad)].sum())
    warn(
        f"Left {n_rows:,} rows out of the fit, since they hold values far from all the others: "
        f"{columns.described(bad)}. {_REMEDY}",
        DataWarning,
    )
    if kept is None:
        return None
    summary = changed(kept.summary, n_rows=len(batch) - n_rows)
    return changed(kept, summary=summary, is_projected=batch.is_projected)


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

    def passed(
        self,
        batch: Batch,
        seen: ColumnSummary,
        columns: ScreenedColumns,
        predict: Callable[[Array], Array],
    ) -> tuple[Batch | None, Self]:
        """A later batch without its bad rows, and the screen for the next. It may refuse."""
        is_inside = seen.holds(batch.summary.low, batch.summary.high) and (
            self.targets is None or self.targets.holds(*batch.target_range)
        )
        if len(batch) == 1 and is_inside:
            return batch, changed(self, n_far_rows=0) if self.n_far_rows else self
        n_targets = columns.targets.width
        known = seen.beside(self.targets or ColumnSummary.of_row(np.zeros(n_targets), 1.0))
        is_judged = columns.is_judged(with_dates=False)  # dates are meant to move on
        bad = {} if is_inside else bad_values(batch, is_judged, Known(known, self.outliers))
        if (kept := without(batch, bad, columns)) and columns.judges_inputs:
            for column in in_other_units(kept, known, is_judged, self.n_far_rows, predict).tolist():
                raise ValueError(_other_units(kept, known, column, columns))
        fresh = [(at, x) for at, values in bad.items() for x in values.tolist()]
        fresh = [outlier for outlier in fresh if not is_spelled_as_code(outlier[1])]
        outliers = tuple(
            (at, x)
            for at, x in dict.fromkeys([*self.outliers, *fresh])
            if not known.low[at] <= x <= known.high[at]
        )
        n_far_rows = 0 if kept or not fresh else self.n_far_rows + len(batch)
        return kept, changed(self, outliers=outliers, n_far_rows=n_far_rows)


def _other_units(batch: Batch, known: ColumnSummary, column: int, columns: ScreenedColumns) -> str:
    cells = np.hstack([batch.sample.X, batch.sample.Y])[:, column]
    ends = listing(float(f"{end:.4g}") for end in np.unique([cells.min(), cells.max()]))
    return (
        f"In these rows {columns.name(column)} seems to be in other units: it reaches {ends}, "
        f"where the model learned {known.mean[column]:.4g} ± {known.deviation[column]:.3g}. "
        "Nothing was learned. Convert it; or, if the change is real, fit again on all the rows "
        "or set drop_outliers=False."
    )

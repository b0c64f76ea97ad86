"""One batch of training data, wherever its rows are, and the survey made before the pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.observations import input_combinations
from stable_elm._numerics.sampling import Sample
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm._numerics.sketch import FORGOTTEN, SKETCH_SIZE, BottomKSketch
from stable_elm._runtime.values import changed
from stable_elm.data.sources import InMemory, Source

if TYPE_CHECKING:
    from stable_elm.data.targets import Labels
from stable_elm.data.folds import GroupedRows

_ONE = np.ones(1)


class NoRowsError(ValueError):
    """A batch has nothing to learn from."""


def _faded(rows: Rows, forgetting: float, n_to_end: int) -> tuple[Rows, Array]:
    """What is left of these rows ``n_to_end`` rows from their start, and the factors on them."""
    fades = forgetting ** (n_to_end - 1.0 - np.arange(len(rows)))
    return rows.faded(fades)[fades > FORGOTTEN], fades[fades > FORGOTTEN]


@dataclass(frozen=True)
class Survey:
    """What one look at consecutive rows finds."""

    summary: ColumnSummary
    sample: Sample[Rows]
    target_range: Array
    aged: (
        tuple[ColumnSummary, BottomKSketch] | None
    )  # as forgetting leaves the rows, at the last of them
    forgetting: float

    @classmethod
    def of(cls, rows: Rows, sample_size: int, forgetting: float) -> Self | None:
        if len(rows) == 0:
            return None
        rows, aged = rows.identified(), None
        summary = ColumnSummary.of(rows.X, rows.weights)
        if forgetting != 1:
            left, fades = _faded(rows, forgetting, len(rows))
            aged = ColumnSummary.of(left.X, left.weights), BottomKSketch.of(left, fades)
        target_range = np.array([rows.Y.min(axis=0), rows.Y.max(axis=0)], dtype=float)
        size = max(sample_size, SKETCH_SIZE + 1)  # the row after a tally's last sets its limit
        return cls(summary, Sample.of(rows, size), target_range, aged, forgetting)

    def merge(self, later: Self) -> Self:
        aged = None
        if self.aged and later.aged:
            fade = max(self.forgetting**later.summary.n_rows, FORGOTTEN)
            aged = (
                self.aged[0].faded(fade).merge(later.aged[0]),
                self.aged[1].faded(fade).merge(later.aged[1]),
            )
        ends = np.vstack([self.target_range, later.target_range])
        return type(self)(
            self.summary.merge(later.summary),
            self.sample.merge(later.sample),
            np.array([ends.min(axis=0), ends.max(axis=0)]),
            aged,
            self.forgetting,
        )


@dataclass(frozen=True)
class Batch:
    source: Source[Rows]
    summary: ColumnSummary
    aged_summary: ColumnSummary
    sample: Rows  # distinct rows with their copies' weights, in the rows' order
    is_complete: bool  # whether the sample holds them all
    sketch: BottomKSketch
    target_range: Array  # (2, t), of the targets as given
    forgetting: float = 1.0
    grouped: GroupedRows | None = None
    labels: "Labels | None" = None  # that the targets' columns stand for
    is_used: Array | None = None  # of each encoded column, if some are ignored
    is_projected: bool = False  # whether its inputs are already the hidden units' z W + b

    @classmethod
    def survey(cls, source: Source[Rows], sample_size: int, forgetting: float) -> Self:
        survey = source.fold(
            lambda rows, _: Survey.of(rows, sample_size, forgetting), Survey.merge, "Surveying"
        )
        return cls.of(source, survey)

    @classmethod
    def of(cls, source: Source[Rows], survey: Survey | None) -> Self:
        if survey is None:
            raise NoRowsError(
                "There are no rows to learn: none were given, or all weights are zero."
            )
        summary, sample, is_complete = survey.summary, survey.sample.rows, survey.sample.is_complete
        forgetting = survey.forgetting
        aged_summary, sketch = survey.aged or (summary, BottomKSketch.of(sample))
        if len(sample) > 1:
            combinations = input_combinations(sample.X) if is_complete else 0
            is_distinct = not survey.aged and sketch.limit is None
            sketch = changed(
                sketch,
                weight=aged_summary.weight,
                combinations=combinations,
                is_distinct=is_distinct,
            )
        if is_complete and (forgetting == 1 or len(sample) == summary.n_rows):
            source = InMemory(sample)
        return cls(
            source,
            summary,
            aged_summary,
            sample,
            is_complete,
            sketch,
            survey.target_range,
            forgetting,
        )

    @classmethod
    def of_row(cls, row: Rows, forgetting: float) -> Self:
        """What a survey of one row would find."""
        row = row.copied().identified()
        assert row.hashes is not None
        summary = ColumnSummary.of_row(row.X[0], weight := float(row.weights[0]))
        sketch = BottomKSketch(row.hashes, row.weights, _ONE, _ONE, weight)
        ends = np.concatenate([row.Y, row.Y])
        return cls(InMemory(row), summary, summary, row, True, sketch, ends, forgetting)

    def __len__(self) -> int:
        return self.summary.n_rows

    @property
    def n_distinct(self) -> int:
        """Exact for a complete sample, and otherwise all the rows."""
        return len(self.sample) if self.is_complete else len(self)

    @property
    def n_given(self) -> int:
        """With all their copies, which the source of a complete batch holds as one row."""
        return int(self.sample.n_copies.sum()) if self.is_complete else len(self)

    def without(self, is_left_out: Callable[[Rows], Array]) -> Self | None:
        """None if no row is left."""
        source = self.source.map(lambda rows: rows[~is_left_out(rows)])
        try:
            kept = self.survey(source, len(self.sample), self.forgetting)
        except NoRowsError:
            return None
        summary = changed(kept.summary, n_rows=kept.n_given)
        return changed(kept, summary=summary, is_projected=self.is_projected)

    @property
    def fade(self) -> float:
        """The factor on every row that was learned before this batch."""
        return max(self.forgetting**self.summary.n_rows, FORGOTTEN)

    @property
    def aging(self) -> Callable[[Rows, int], Rows]:
        """Fades each weight of a chunk by the rows after it. It holds no data, so it can travel."""
        forgetting, n_rows = self.forgetting, len(self)

        def aged(rows: Rows, start: int) -> Rows:
            if forgetting == 1 or n_rows == 1:
                return rows
            return _faded(rows, forgetting, n_rows - start)[0]

        return aged

    def gather(self, last: int | None = None) -> Rows:
        """All the aged rows, or the ``last`` few."""
        if len(self) == 1:
            return self.sample
        tail, aged = slice(-last, None) if last else slice(None), self.aging
        gathered = self.source.fold(
            lambda rows, start: aged(rows, start)[tail].identified().copied(),
            lambda a, b: a.joined(b)[tail],
            "Reading",
        )
        assert gathered is not None
        return gathered

    def shifted(self, offset: Array) -> Self:
        moved = self.map_targets(lambda Y: Y + offset)
        return changed(moved, target_range=self.target_range + offset)

    def less(self, part: Callable[[Array], Array | float]) -> Self:
        """With a function of the inputs taken off the targets."""
        return self._mapped(lambda rows: rows.identified().with_targets(rows.Y - part(rows.X)))

    def map_targets(self, function: Callable[[Array], Array]) -> Self:
        keeps_hashes = self.forgetting != 1  # only then are rows gathered from a large source

        def convert(rows: Rows) -> Rows:
            return (rows.identified() if keeps_hashes else rows).with_targets(function(rows.Y))

        return self._mapped(convert)

    def _mapped(self, convert: Callable[[Rows], Rows]) -> Self:
        sample = convert(self.sample)
        is_sample = isinstance(self.source, InMemory) and self.source.chunk is self.sample
        return changed(
            self, source=InMemory(sample) if is_sample else self.source.map(convert), sample=sample
        )

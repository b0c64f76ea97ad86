"""What `prepare` takes and gives: what was stated, what a fit learned, and the batch itself."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.projection import Projection
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm._runtime.values import changed
from stable_elm.data.batch import Batch
from stable_elm.data.encoding.encoder import TableEncoder
from stable_elm.data.encoding.inputs import Inputs
from stable_elm.data.ingest import (
    Chunk,
    Targets,
)
from stable_elm.data.outliers.far_cells import ColumnValues
from stable_elm.data.outliers.screen import Screen, ScreenedColumns
from stable_elm.data.sources import InMemory, Source
from stable_elm.data.unmeasured import Unmeasured


@dataclass(frozen=True)
class Stated:
    """What the user and the family say of a batch."""

    owner: str
    kind: type[Targets]
    sample_size: int
    encoder: TableEncoder | None = None
    takes_tokens: bool = False  # numbers of levels and of n-grams, among the inputs
    takes_unmeasured: bool = False  # NaN in some of a row's targets
    drop_outliers: bool = True
    forgetting: float = 1.0
    classes: Any = None
    class_weight: Any = None
    # Each is a column's name, values, None to look for it, or False if there is none.
    groups: Any = None
    time: Any = None
    is_derived: bool = False  # inputs such as lags, which are no user's table
    projection: Callable[[ColumnSummary], Projection] | None = None  # for wide sparse rows


@dataclass(frozen=True, kw_only=True)
class Schema:
    """What a fit learned of its table. A fitted model is one, and adds its predictors."""

    inputs: Inputs
    targets: Any  # RealTargets or Labels
    seen: ColumnSummary
    screen: Screen = field(default_factory=Screen)
    class_totals: Array | None = None  # by one-hot column; the first batch's, if they set weights

    def mean(self, X: Array) -> Array:
        """The predictions, by which a later batch is judged."""
        raise NotImplementedError


@dataclass
class Dataset:
    """A batch on its way through the steps. Each sets some of these fields."""

    source: Source[Chunk]
    stated: Stated
    old: Schema | None
    inputs: Inputs = field(init=False)
    targets: Any = field(init=False)
    batch: Batch = field(init=False)
    screen: Screen = field(default_factory=Screen)
    class_totals: Array | None = None
    unmeasured: Unmeasured | None = None
    wrong: ColumnValues = field(default_factory=dict)  # targets that cost their rows
    is_empty: bool = False  # whether the screen left out every row of a later batch
    timed: tuple[Rows, Array] | None = None  # some of the rows, each with its time
    time_column: int | None = None  # among the encoded ones, if the time is an input

    @property
    def columns(self) -> ScreenedColumns:
        return ScreenedColumns(self.inputs, self.targets, not self.stated.is_derived)

    @property
    def open_columns(self) -> tuple[int, ...]:
        """The encoded columns that hold a time, and so are meant to move on."""
        starts = set() if self.time_column is None else {self.time_column}
        if self.inputs.encoding:
            columns = zip(self.inputs.spans, self.inputs.kinds, strict=True)
            starts |= {span.start for span, kind in columns if kind == "date"}
        return tuple(sorted(starts))

    def restricted_to(self, rows: Rows) -> "Dataset":
        """With these encoded rows alone, and nothing to calibrate by."""
        batch = Batch.survey(InMemory(rows), len(rows), 1.0)
        roles = {name: getattr(self.batch, name) for name in ("labels", "is_projected", "is_used")}
        return changed(
            self,
            batch=changed(batch, **roles),
            unmeasured=None,
            timed=None,
            stated=changed(self.stated, groups=False),
        )

    def detached(self) -> "Dataset":
        """With the sample alone, so that it holds none of the caller's arrays."""
        source: Any = InMemory(self.batch.sample)
        stated = self.stated if self.stated.groups is None else changed(self.stated, groups=False)
        batch = changed(self.batch, source=source)
        return changed(self, source=source, stated=changed(stated, time=False), batch=batch)

    @property
    def schema(self) -> dict[str, Any]:
        """The fields of the schema that includes this batch."""
        seen = self.old.seen.merge(self.batch.summary) if self.old else self.batch.summary
        names = "inputs", "targets", "screen", "class_totals"
        return {name: getattr(self, name) for name in names} | {"seen": seen}

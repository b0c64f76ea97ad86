"""From a user's table to the rows that a model learns: the one door of every fit and update.

A first fit takes the steps of `_FIRST`, which build a schema. `find_subjects` and
`summarise_targets` follow when more than a prediction is asked for. Every later batch takes the
steps of `_LATER`, which apply the schema. `predict`, `evaluate` and `monitor` apply its `inputs`
and its `screen`.

Each step decides one thing, and in one of three ways. What the user states is taken as stated. What
the data can tell is decided by what a value does, not by how it looks. The rest is left as given.
"""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array, pad_columns, whole_columns
from stable_elm._numerics.fingerprints import position_keys
from stable_elm._numerics.sampling import smallest, subsample
from stable_elm._runtime.values import changed
from stable_elm.data.class_weights import class_totals, weighted
from stable_elm.data.dataset import Dataset, Schema, Stated
from stable_elm.data.encoding.codes import ColumnCode
from stable_elm.data.encoding.identifiers import identifiers
from stable_elm.data.encoding.inputs import Inputs
from stable_elm.data.encoding.levels import near_twins
from stable_elm.data.encoding.notices import warn_of_identifiers, warn_of_merging, warn_of_twins
from stable_elm.data.encoding.spellings import slips
from stable_elm.data.ingest import (
    Chunk,
    describe,
    refuse_extremes,
    source_summary,
    surveyed,
    with_new_classes,
    with_new_levels,
)
from stable_elm.data.outliers.far_cells import far_values, holds_any
from stable_elm.data.sources import InMemory, Source
from stable_elm.data.subjects import (
    column_or_values,
    encoded_rows,
    stated_groups,
    subjects_of,
    without_column,
)
from stable_elm.data.targets import Labels, RealTargets
from stable_elm.data.time_order import time_column, time_numbers
from stable_elm.data.unmeasured import Unmeasured
from stable_elm.io.columns import plain_targets
from stable_elm.io.frames import row_weights

_MOST_TIMED_ROWS = 4000


def prepare(source: Source[Chunk], schema: Schema | None, stated: Stated) -> Dataset:
    data = Dataset(source, stated, schema)
    for step in _FIRST if schema is None else _LATER:
        if not data.is_empty:
            step(data)
    return data


def _take_out_groups(data: Dataset) -> None:
    if isinstance(name := data.stated.groups, str) and isinstance(data.source, InMemory):
        X, y, weights = data.source.chunk
        data.stated = changed(data.stated, groups=column_or_values(X, name, "groups"))
        data.source = InMemory((without_column(X, name), y, weights))


def _type_columns(data: Dataset) -> None:
    stated = data.stated
    data.inputs, data.targets = describe(
        stated.owner, data.source, stated.kind, stated.encoder, stated.takes_tokens
    )


def _respell_classes(data: Dataset) -> None:
    """One "YES" among many "yes" is a slip, and no class of its own."""
    labels = data.targets
    if not isinstance(labels, Labels) or not any(map(_twins, labels.classes)):
        return
    totals, kept = class_totals(data.source, labels), list(labels.classes)
    for at, (classes, columns) in enumerate(zip(labels.classes, labels.columns, strict=True)):
        if _twins(classes):
            counts = dict(zip(classes.tolist(), totals[list(columns)], strict=True))
            merged = slips(counts) if data.stated.drop_outliers else {}
            name, kept[at] = (
                labels.names[at] if labels.names else "y",
                np.setdiff1d(classes, [*merged] or classes[:0]),
            )
            warn_of_merging(name, merged, "drop_outliers=False (--keep-outliers)")
            warn_of_twins(name, kept[at].tolist())
    none = tuple(classes[:0] for classes in kept), ((),) * len(kept)
    data.targets = Labels(labels.names, *none, labels.ranking).with_classes(kept)


def _twins(classes: Array) -> bool:
    return classes.dtype.kind in "OU" and near_twins(classes.tolist()) is not None


def _apply_schema(data: Dataset) -> None:
    assert data.old is not None
    data.inputs, data.targets = data.old.inputs, data.old.targets
    data.screen, data.class_totals = data.old.screen, data.old.class_totals


def _add_stated_classes(data: Dataset) -> None:
    if (classes := data.stated.classes) is not None:
        per_output = [classes] if len(data.targets.classes) == 1 else classes
        named = [Labels.of(labels).classes[0] for labels in per_output]
        data.targets = data.targets.with_classes(named)


def _add_new_classes_and_levels(data: Dataset) -> None:
    data.targets = with_new_classes(data.source, data.targets)
    data.inputs = with_new_levels(_weighted(data), data.inputs)


def _weighted(data: Dataset) -> Source[Chunk]:
    if (given := data.stated.class_weight) is None:
        return data.source
    if data.class_totals is None:
        data.class_totals = class_totals(data.source, data.targets)
    return weighted(data.source, data.targets, given, data.class_totals)


def _weigh_classes(data: Dataset) -> None:
    data.source = _weighted(data)


def _mark_unmeasured(data: Dataset) -> None:
    if data.stated.takes_unmeasured and isinstance(data.targets, RealTargets):
        model = data.old and changed(data.old, inputs=data.inputs)
        data.source, data.unmeasured = Unmeasured.filled(data.source, data.targets, model)


def _project_sparse_rows(data: Dataset) -> None:
    if project := data.stated.projection:
        data.inputs = changed(data.inputs, projection=project(source_summary(data.source)))


def _survey(data: Dataset) -> None:
    stated = data.stated
    data.batch = surveyed(
        data.source, data.inputs, data.targets, stated.sample_size, stated.forgetting
    )


def _drop_identifiers(data: Dataset) -> None:
    """For a frame of numbers that has no encoder to do this."""
    inputs, sample = data.inputs, data.batch.sample
    if inputs.encoding or not inputs.has_text_names or not whole_columns(sample.X[:20]).any():
        return
    table = pa.table(list(sample.X.T), names=inputs.labels)
    if names := identifiers(table, plain_targets(sample.Y, len(sample))):
        warn_of_identifiers(names)
        data.inputs = inputs.with_codes(
            ColumnCode(code.name, "identifier") if code.name in names else code
            for code in inputs.codes(sample.X)
        )
        _survey(data)


def _screen_first(data: Dataset) -> None:
    if not data.stated.drop_outliers:
        return
    columns = data.columns
    far = far_values(data.batch, partial(columns.is_judged, with_dates=True))
    if not far:
        return
    wrong = columns.wrong_targets(data.batch, far)
    if (blanking := columns.with_blanks(far, data.batch.sample)) is not data.inputs:
        data.inputs = blanking
        _survey(data)
    added = data.columns.n_inputs - columns.n_inputs  # the blanks' indicators
    data.wrong = {column + added: values for column, values in wrong.items()}
    if (kept := data.columns.without(data.batch, data.wrong)) is None:
        raise ValueError(f"Every row holds a code for no data: {columns.described(wrong)}.")
    data.batch = kept


def _screen_later(data: Dataset) -> None:
    assert data.old is not None
    if data.stated.drop_outliers:
        kept, data.screen = data.screen.passed(
            data.batch, data.old.seen, data.columns, data.old.mean
        )
        data.batch, data.is_empty = kept or data.batch, kept is None


def _refuse_extremes(data: Dataset) -> None:
    refuse_extremes(data.batch, data.inputs)


def find_subjects(data: Dataset) -> None:
    """Unless the user has said. No family but AutoELM needs them for its predictions."""
    batch, stated = data.batch, data.stated
    if stated.groups is None and batch.is_complete and not stated.is_derived:
        found = subjects_of(batch.sample, data.inputs)
        # A suspicion may widen intervals, but a classifier's probabilities are its predictions.
        if found and not (found.source == "suspected" and batch.labels):
            data.batch = changed(batch, grouped=found)
    data.stated = changed(stated, groups=False)


def summarise_targets(data: Dataset) -> None:
    batch = data.batch
    if isinstance(data.targets, RealTargets):
        data.screen = data.screen.after(batch)
    elif data.stated.class_weight is None and (data.old is None or data.class_totals is not None):
        totals = batch.sample.weights @ batch.sample.Y * (len(batch) / len(batch.sample))
        earlier = np.zeros(0) if data.class_totals is None else data.class_totals
        data.class_totals = pad_columns(earlier, len(totals)) + totals


def _take_roles(data: Dataset) -> None:
    groups, inputs, batch, grouped = data.stated.groups, data.inputs, data.batch, None
    labels = data.targets if isinstance(data.targets, Labels) else None
    if is_given(groups):
        grouped = stated_groups(data.source, inputs, data.targets, groups)
        sound = [rows[~holds_any(rows, data.wrong)] for rows in grouped.groups]
        grouped = changed(grouped, groups=sound)
    data.batch = changed(
        batch,
        grouped=grouped,
        labels=labels,
        is_projected=bool(inputs.projection),
        is_used=inputs.encoding.is_used if inputs.encoding else None,
    )


def _find_time(data: Dataset) -> None:
    time, inputs, sample = data.stated.time, data.inputs, data.batch.sample
    if time is False or data.stated.is_derived:
        return
    if time is None:
        if not inputs.projection and (inputs.has_text_names or "date" in inputs.kinds):
            starts = [span.start for span in inputs.spans]
            j = time_column(inputs.labels, inputs.kinds, lambda j: sample.X[:, starts[j]])
            data.time_column = None if j is None else starts[j]
    elif isinstance(time, str) and _is_ordered(inputs, time):
        data.time_column = inputs.spans[inputs.labels.index(time)].start
    else:
        _take_stated_time(data, time)
    if data.time_column is not None:
        rows = subsample(sample, _MOST_TIMED_ROWS)
        data.timed = rows, rows.X[:, data.time_column]


def _is_ordered(inputs: Inputs, name: str) -> bool:
    return name in inputs.labels and inputs.kinds[inputs.labels.index(name)] in ("number", "date")


def _take_stated_time(data: Dataset, time: Any) -> None:
    """Values that are in the order of an input stand for that input."""
    if not isinstance(data.source, InMemory):
        raise ValueError("Unless time names an input, it needs the rows in memory.")
    chunk, inputs = data.source.chunk, data.inputs
    n_rows = len(data.targets.encode(chunk[1]))
    times = time_numbers(column_or_values(chunk[0], time, "time"), n_rows)
    if not times.any():
        return
    at = np.flatnonzero(row_weights(chunk[2], n_rows))
    at = at[smallest(position_keys(0, len(at)), _MOST_TIMED_ROWS)]
    rows = encoded_rows(chunk, inputs, data.targets, at)
    is_sound = ~holds_any(rows, data.wrong)
    rows, times = data.timed = rows[is_sound], times[at][is_sound]
    order = np.argsort(times)
    for span, kind in zip(() if inputs.projection else inputs.spans, inputs.kinds, strict=False):
        steps = np.sign(np.diff(rows.X[order, span.start]))
        if kind in ("number", "date") and np.array_equal(steps, np.sign(np.diff(times[order]))):
            data.time_column = span.start
            return


def is_given(role: Any) -> bool:
    return role is not None and role is not False


_FIRST = (
    _take_out_groups,
    _type_columns,
    _respell_classes,
    _add_stated_classes,
    _weigh_classes,
    _mark_unmeasured,
    _project_sparse_rows,
    _survey,
    _drop_identifiers,
    _screen_first,
    _refuse_extremes,
    _take_roles,
    _find_time,
)
_LATER = (
    _apply_schema,
    _add_stated_classes,
    _add_new_classes_and_levels,
    _weigh_classes,
    _mark_unmeasured,
    _survey,
    _screen_later,
    _refuse_extremes,
    summarise_targets,
)

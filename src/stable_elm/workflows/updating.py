"""Adding a file's rows to a saved model. Each function returns how many there were."""

from functools import partial
from pathlib import Path
from typing import Any

from stable_elm._runtime.state import set_state, state_of
from stable_elm.dynamics.plant import Plant
from stable_elm.tables.io.files import ReadOptions
from stable_elm.workflows.learning import training_data
from stable_elm.workflows.matching import labelled_for, open_for
from stable_elm.workflows.plant_files import read_for
from stable_elm.workflows.sparse_files import SparseRows


def update_plant(
    model: Plant,
    path: Path,
    options: ReadOptions,
    targets: tuple[str, ...],
    time: str | None,
    **how: Any,
) -> int:
    columns, record = read_for(model, path, time, options, targets=targets)
    if not len(record.table):
        raise ValueError(f"{path} has no rows.")
    u, y = map(record.columns, (columns.inputs, columns.outputs))
    model.partial_fit(u, y, time=record.time, **how)
    return len(record.table)


def update_table_model(
    model: Any,
    path: Path,
    options: ReadOptions,
    targets: tuple[str, ...],
    weight: str | None,
    scheduler: str | None,
    forgetting: float,
    offset_only: bool,
) -> int:
    learn, file = partial(model.partial_fit, forgetting=forgetting), open_for(model, path, options)
    learn = partial(learn, offset_only=True) if offset_only else learn
    if rows := SparseRows.for_model(model, file, options, targets, weight, scheduler):
        learn(rows.X, rows.typed_for(model))
        n_rows = len(rows.y)
    else:
        table = labelled_for(model, file, targets, options, weight)
        table, scheduler = (table.whole(), None) if offset_only else (table, scheduler)
        with training_data(table, scheduler) as (X, y, weights):
            learn(X, y, sample_weight=weights)
        n_rows = table.n_rows
    set_state(model, state_of(model).closed())  # so that the file need not hold the rows
    return n_rows

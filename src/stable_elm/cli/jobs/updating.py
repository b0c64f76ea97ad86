"""Adding a file's rows to a saved model."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from stable_elm._numerics.arrays import Array, root_mean_square
from stable_elm._runtime.state import set_state, state_of
from stable_elm._runtime.warnings import suppress_warnings
from stable_elm.cli.jobs.learning import training_data
from stable_elm.cli.jobs.matching import labelled_for, open_for
from stable_elm.cli.jobs.plant_files import read_for
from stable_elm.cli.jobs.sparse_files import SparseRows
from stable_elm.dynamics.plant import Plant
from stable_elm.estimators._base.pipelines import single_estimator
from stable_elm.estimators._base.tasks import measured_at
from stable_elm.evaluation.monitor.observed_plants import errors_of
from stable_elm.evaluation.validate.outcomes import outcomes_of
from stable_elm.experiments.quantity import target_labels
from stable_elm.io.table_file import ReadOptions
from stable_elm.models.offset import usual_offset

_MOST_SCORED = 25_000


class Update(NamedTuple):
    n_rows: int
    measure: str
    errors: dict[str, float]  # by target, of the model as it was
    offset: Array


@contextmanager
def _screening(model: Any, options: ReadOptions) -> Iterator[None]:
    """--keep-outliers holds for this file alone."""
    usual = model.drop_outliers
    model.drop_outliers = usual and not options.keep_outliers
    yield
    model.drop_outliers = usual


def update_plant(
    model: Plant,
    path: Path,
    options: ReadOptions,
    targets: tuple[str, ...],
    time: str | None,
    **how: Any,
) -> Update:
    columns, record = read_for(model, path, time, options, targets=targets)
    if not len(record.table):
        raise ValueError(f"{path} has no rows.")
    u, y = map(record.columns, (columns.inputs, columns.outputs))
    before = state_of(model)
    with _screening(model, options):
        model.partial_fit(u, y, time=record.time, **how)
    with suppress_warnings():
        errors = errors_of(before, before.channels.record(u, y, record.time), how["new_record"])
    measure = "free-run RMSE" if before.runs_free else "one-step RMSE"
    by_output = _by_name(before.channels.output_labels, errors)
    return Update(len(record.table), measure, by_output, state_of(model).trained_level.offset)


def _by_name(labels: Iterable[str], errors: Array) -> dict[str, float]:
    known = (column[~np.isnan(column)] for column in errors.T)
    pairs = zip(labels, known, strict=True)
    return {label: root_mean_square(column) for label, column in pairs if len(column)}


def _table_errors(model: Any, X: Any, y: Any, screens: bool) -> dict[str, float]:
    """Without the rows that hold a code for no data."""
    with suppress_warnings():
        if is_classifier(model):
            return {outcome.target: outcome.error for outcome in outcomes_of(model, X, y, ())}
        fitted, predicted = state_of(model), model.predict(X)
        predicted = predicted.reshape(len(predicted), -1)
        measured = measured_at(fitted, y, len(predicted))[:, fitted.targets.order]
        measured = fitted.screen.without_codes(measured) if screens else measured
    return _by_name(target_labels(fitted.targets), measured - predicted)


def update_table_model(
    model: Any,
    path: Path,
    options: ReadOptions,
    targets: tuple[str, ...],
    weight: str | None,
    scheduler: str | None,
    forgetting: float,
    offset_only: bool,
) -> Update:
    """``model`` may be a pipeline, whose last step then learns."""
    before = copy.copy(estimator := single_estimator(model, "This command"))
    file = open_for(estimator, path, options)
    learn = partial(estimator.partial_fit, forgetting=forgetting)
    learn = partial(learn, offset_only=True) if offset_only else learn
    if rows := SparseRows.for_model(estimator, file, options, targets, weight, scheduler):
        with _screening(estimator, options):
            learn(*(scored := (rows.X, rows.typed_for(estimator))))
        n_rows = len(rows.y)
    else:
        has_own = len(state_of(estimator).predictors) > 1 and not scheduler
        options = replace(options, keeps_unmeasured=has_own or offset_only)
        table = labelled_for(estimator, file, targets, options, weight)
        table, scheduler = (table.whole(), None) if offset_only else (table, scheduler)
        with _screening(estimator, options), training_data(table, scheduler) as (X, y, weights):
            learn(X, y, sample_weight=weights)
        n_rows, scored = table.n_rows, table.subsample(_MOST_SCORED).in_hand()
    fitted = state_of(estimator).finalise_scores()  # so that the file need not hold the rows
    last = model[-1] if isinstance(model, Pipeline) else model
    set_state(last, replace(fitted, inputs=state_of(last).inputs) if last is not model else fitted)
    offset, measure = usual_offset(fitted), "error rate" if is_classifier(before) else "RMSE"
    offset = np.zeros(0) if offset is None else offset
    return Update(
        n_rows, measure, _table_errors(before, *scored, not options.keep_outliers), offset
    )

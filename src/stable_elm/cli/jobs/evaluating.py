"""Scoring a saved model on a file whose targets are known."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from stable_elm._runtime.checks import listing
from stable_elm._runtime.state import state_of
from stable_elm.cli.jobs.matching import labelled_for, open_for, time_among
from stable_elm.cli.jobs.sparse_files import SparseRows
from stable_elm.data.folds import restricted
from stable_elm.data.labelled_table import LabelledTable
from stable_elm.data.structure import Structure
from stable_elm.data.targets import target_columns
from stable_elm.estimators._base.base_elm import BaseELM
from stable_elm.estimators._base.tasks import event_of
from stable_elm.evaluation.validate import cautions
from stable_elm.evaluation.validate.baselines import baseline_outcomes
from stable_elm.evaluation.validate.cross_validation import Folds
from stable_elm.evaluation.validate.outcomes import COVERAGES, Outcome, outcomes_of, pooled
from stable_elm.evaluation.validate.screened import (
    coded_targets,
    learned_share,
    screens_targets,
    sound_rows,
)
from stable_elm.io.reading import find_columns
from stable_elm.io.table_file import ReadOptions
from stable_elm.validation import Validation, recall_note

_MOST_ROWS_FOR_BASELINES = 25_000
_LEAST_LEARNED_SHARE = 0.1


def evaluate_file(
    model: BaseELM,
    path: Path,
    options: ReadOptions,
    targets: tuple[str, ...],
    weight: str | None,
    by: tuple[str, ...],
    categorical: tuple[str, ...],
    is_for_page: bool,
) -> Validation:
    file, name = open_for(model, path, options), type(model).__name__
    coverages = COVERAGES if is_for_page else COVERAGES[-1:]
    if rows := SparseRows.for_model(model, file, options, targets, weight, by, is_for_page):
        results = {name: outcomes_of(model, rows.X, rows.typed_for(model), coverages)}
        method = f"The saved model on {len(rows.y):,} rows:"
        return Validation(method, (), results, np.arange(len(rows.y)), len(rows.y), model, rows.X)
    # These may be inputs too, so they get names that no column has.
    carried = {column: f"\0{column}" for column in find_columns(by, file.names)}
    as_labels = find_columns(categorical, file.names)
    table = labelled_for(model, file, targets, options, weight, carried, as_labels)
    some = table.subsample(_MOST_ROWS_FOR_BASELINES)
    X, y = some.in_hand()
    is_screened = screens_targets(model) and not options.keep_outliers
    bad = coded_targets(state_of(model), y) if is_screened else {}
    if bad:
        codes = listing(np.concatenate(list(bad.values())).tolist())
        options.note(f"Rows whose target is {codes} are not scored (keep with --keep-outliers).")
    time = time_among(model, X)
    outcomes, beside = _scored(model, table, bad, coverages, [*time, *carried.values()])
    results, n_rows = {name: outcomes}, len(outcomes[0].truth)
    method = f"The saved model on {n_rows:,} rows"
    if len(at := sound_rows(y, bad)) > 1:
        first, independent = next(iter(target_columns(y).values())), Structure()
        splits = independent.splits(first, is_classifier(model), 5, np.random.default_rng(0))
        folds = Folds(X, y, restricted(splits, at), independent, some.weights)
        results |= baseline_outcomes(folds, model, event_of(model))
        method += f", beside baselines cross-validated on {len(at):,} of them"
    elif is_for_page:
        raise ValueError("A report needs at least two rows.")
    if (share := learned_share(state_of(model), X, y)) > _LEAST_LEARNED_SHARE:
        method = (
            f"The model has learned {share:.0%} of these rows, so this is its training error, and "
            f"not its error on new rows. {method}"
        )
    concerns = *cautions.about_results(model, X, results, n_rows, True), *cautions.about_rows(X)
    method += f"{recall_note(results)}:"
    result = Validation(method, concerns, results, np.arange(n_rows), n_rows, model, X)
    result = replace(result, _is_unseen=share <= _LEAST_LEARNED_SHARE)
    result = result._split_by(beside.select(time), is_time=True)
    return result._split_by(beside.select(list(carried.values())).rename_columns(list(carried)))


def _scored(
    model: BaseELM, table: LabelledTable, bad: Any, coverages: tuple[float, ...], kept: list[str]
) -> tuple[list[Outcome], pa.Table]:
    """Every row's outcome, chunk by chunk, and its cells in the ``kept`` columns."""
    parts, beside = [], []
    for read in replace(table, inputs=list(dict.fromkeys([*table.inputs, *kept]))).readers():
        for (columns, truth, weights), _ in read():
            if len(at := sound_rows(truth, bad)):
                X, weights = columns.select(table.inputs), None if weights is None else weights[at]
                parts.append(outcomes_of(model, X.take(at), truth.take(at), coverages, weights))
                beside.append(columns.select(kept).take(at))
    return pooled(parts), pa.concat_tables(beside, promote_options="permissive")

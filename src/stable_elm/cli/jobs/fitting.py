"""From a file to a fitted model and its validation."""

import ast
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from stable_elm._runtime.state import set_state, state_of
from stable_elm.cli.jobs.learning import training_data
from stable_elm.cli.jobs.matching import require_clear_event
from stable_elm.cli.jobs.sparse_files import SparseRows, is_wide, lacks_names
from stable_elm.data.encoding.encoder import TableEncoder
from stable_elm.data.labelled_table import LabelledTable
from stable_elm.data.roles import Roles
from stable_elm.data.structure import Structure
from stable_elm.data.time_order import time_numbers
from stable_elm.data.training_file import training_table
from stable_elm.estimators._base.tasks import event_of
from stable_elm.estimators.registry import BY_FLAG
from stable_elm.io.reading import find_columns, open_table
from stable_elm.io.table_file import ReadOptions, TableFile
from stable_elm.validation import Validation, validated

_MOST_ROWS_TO_VALIDATE = 25_000
_MOST_RUNS = 1000


@dataclass(frozen=True)
class ModelChoice:
    family: str | None = None
    settings: Sequence[str] = ()  # each as NAME=VALUE
    class_weight: str | None = None
    threshold: float | None = None
    seed: int = 0
    keeps_outliers: bool = False
    event: str | None = None
    has_costs: bool = False

    def build(self, family: str, task: str, as_given: Sequence[str] = ()) -> Any:
        encoder, is_classes = TableEncoder(use=tuple(as_given) or None), task == "classification"
        model = BY_FLAG[family].estimator(is_classes, encoder=encoder, random_state=self.seed)
        model.set_params(
            **{"drop_outliers": not self.keeps_outliers} | parsed_settings(self.settings)
        )
        for name in ("class_weight", "threshold", "event"):
            if (value := getattr(self, name)) is not None:
                if task != "classification":
                    also = ", as is --cost" * (name == "threshold")
                    raise ValueError(
                        f"--{name.replace('_', '-')} is for classes{also}; see --task."
                    )
                model.set_params(**{name: value})
        return model


def parsed_settings(settings: Sequence[str]) -> dict[str, Any]:
    return {
        name: _value(text) for name, _, text in (setting.partition("=") for setting in settings)
    }


def _value(text: str) -> Any:
    """As JSON or Python would write it, or else the text itself."""
    with suppress(ValueError):
        return json.loads(text if "{" in text else text.lower())
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(text)
    return text


@dataclass(frozen=True)
class FileFit:
    model: Any
    facts: dict[str, Any]  # the task, the columns and the family
    validation: Validation | None


def fit_file(
    path: Path,
    options: ReadOptions,
    roles: Roles,
    choice: ModelChoice,
    n_folds: int,
    scheduler: str | None,
    needs_columns: bool,
) -> FileFit:
    """``n_folds`` may be 0. A wide LIBSVM file stays sparse unless the job ``needs_columns``."""
    needs_columns |= bool(scheduler) or roles != Roles(task=roles.task, shuffle=roles.shuffle)
    needs_columns |= any(
        "direct_links" in setting or "rbf" in setting for setting in choice.settings
    )
    family, rng = choice.family, np.random.default_rng(choice.seed)
    keeps_sparse = not needs_columns and (family is None or BY_FLAG[family].takes_wide_rows)
    options = replace(options, keeps_sparse=keeps_sparse, skips_words=True)
    options = replace(options, keeps_unmeasured=family in (None, "auto") and not scheduler)
    file = open_table(path, options)
    is_set_for_auto = bool(choice.settings) and family is None
    if keeps_sparse and (lacks_names(file) if is_set_for_auto else is_wide(file)):
        rows, task = SparseRows.for_training(file, roles.task, options)
        rows.fit(model := choice.build(family := family or "elm", task))
        n_rows, n_inputs = rows.X.shape
        options.note(
            f"Fitted {type(model).__name__} to {n_rows:,} sparse rows of {n_inputs:,} inputs."
        )
        facts = {
            "task": task,
            "n_rows": n_rows,
            "targets": ["label"],
            "inputs": [],
            "model": family,
        }
        if not n_folds or n_rows < 2:
            return FileFit(model, facts, None)
        return FileFit(
            model, facts, validated(model, rows.X, rows.y, None, Structure(), n_folds, rng)
        )

    table, task = training_table(file, roles, options)
    if roles.ranking and family not in (None, "auto"):
        raise ValueError("Only the model 'auto' uses --order.")
    model = choice.build(family := family or "auto", task, table.as_given)
    table, said = stated_roles(table, roles)  # so that a bad column is refused before the fit
    _fit(model, file, table, scheduler, said, options)
    if choice.has_costs:
        require_clear_event(model)
    if (event := event_of(model)) is not None:
        options.note(
            f"It predicts {event!r} wherever its probability is above {model.threshold:.3g}."
        )
    facts = {"task": task, "n_rows": table.n_rows, "targets": list(table.targets)}
    facts |= {"inputs": table.inputs, "model": family}
    if len((complete := table.complete()).sample) < len(table.sample) and n_folds:
        n = len(complete.sample)
        options.note(f"Only rows with every target can estimate the error, and there are {n:,}.")
    table = complete.subsample(_MOST_ROWS_TO_VALIDATE)
    X, y = table.in_hand()
    if len(y) < 2 or not n_folds:
        return FileFit(model, facts, None)
    group, time = column_named(table, roles.group), column_named(table, roles.time)
    stated = Structure() if roles.shuffle else Structure.stated(table.sample, group, time, len(y))
    result = validated(model, X, y, table.weights, stated, n_folds, rng)
    result = result._split_by(table.sample.select(find_columns(roles.by, file.names)))
    if " so the score is for " in result.method:
        options.note("For the error of filling in among rows like these, pass --shuffle.")
    return FileFit(model, facts, result)


def _fit(
    model: Any,
    file: TableFile,
    table: LabelledTable,
    scheduler: str | None,
    said: dict[str, Any],
    options: ReadOptions,
) -> None:
    with training_data(table, scheduler) as data:
        model.fit(*data, **said)
    layout = None if file.omits_zero_columns else tuple(file.names)
    set_state(model, state_of(model).as_read_from_file(layout, file.styles))
    fitted = state_of(model)
    # So that `suggest` does not propose them again. A model that holds no rows gets none.
    if table.n_skipped and table.n_rows + table.n_skipped <= _MOST_RUNS and len(fitted.stored_rows):
        cells = fitted.inputs.decoded(fitted.inputs.read(table.unlabelled()).matrix)
        set_state(model, replace(fitted, pending=cells))
    solver = f", with the {model.solver_} solver" if hasattr(model, "solver_") else ""
    options.note(
        f"Fitted {type(model).__name__} to {model.n_samples_seen_:,} rows of "
        f"{len(table.inputs):,} inputs{solver}."
    )
    if fitted.drift:
        what = "log odds are divided" if is_classifier(model) else "intervals are widened"
        factor = fitted.drift.factors.max()
        options.note(f"Errors grow on later rows, so there the model's {what} by {factor:.2g}.")


def column_named(table: LabelledTable, typed: str | None) -> str | None:
    return typed and find_columns([typed], table.sample.column_names)[0]


def stated_roles(table: LabelledTable, roles: Roles) -> tuple[LabelledTable, dict[str, Any]]:
    """``groups`` and ``time`` as a fit takes them. For their values, every row is read."""
    if roles.shuffle:
        return table, {"groups": False, "time": False}
    group, time = column_named(table, roles.group), column_named(table, roles.time)
    if not (name := group or time):
        return table, {}
    is_input = time in table.inputs
    table = table if is_input else table.whole()
    values = pa.table({name: table.complete_column(name, "--group" if group else "--time")})
    if group:
        return table, {"groups": values}
    time_numbers(values, len(values), f"--time {time!r}")
    return table, {"time": time if is_input else values}

"""``stable-elm fit``."""

import ast
import json
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

import stable_elm
from stable_elm.cli import options
from stable_elm.cli.console import Console, check_outputs, pass_console, print_result
from stable_elm.estimators.registry import BY_FLAG

_MOST_ROWS_TO_CROSS_VALIDATE = 3000
_MOST_ROWS_TO_VALIDATE = 25_000


@click.command("fit")
@options.data_argument
@options.roles
@click.option(
    "--model",
    "family",
    type=click.Choice(list(BY_FLAG)),
    default="auto",
    show_default=True,
    help="Model family.",
)
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    help="A parameter of the model, such as n_hidden=500.",
)
@click.option("--output", "-o", type=options.OUTPUT_FILE, help="Save the model here.")
@options.report
@click.option(
    "--folds",
    type=click.IntRange(0),
    default=5,
    show_default=True,
    help="Folds for the error estimate; 0 skips it.",
)
@options.seed
@options.as_json
@options.scheduler
@options.reading
@pass_console
def command(
    console: Console,
    data: Path,
    family: str,
    settings: tuple[str, ...],
    output: Path | None,
    report: Path | None,
    folds: int,
    seed: int,
    as_json: bool,
    scheduler: str | None,
    read_options: Any,
    **roles: Any,
) -> None:
    """Fit a model to a table, and estimate its error.

    DATA is a CSV, Excel, Parquet, ARFF, KEEL, LIBSVM or MATLAB file, a folder of CSV or Parquet
    files, or - for standard input.
    """
    from stable_elm.studies.outcomes import score_rows
    from stable_elm.tables.encode.roles import Roles
    from stable_elm.tables.io.labelled import training_table
    from stable_elm.tables.io.reading import open_table

    check_outputs([output, report], [data])
    if folds == 1 or (report and not folds):
        raise click.UsageError("--folds must be at least 2, or 0 when there is no --report.")
    file = open_table(data, read_options)
    table, task = training_table(file, Roles(**roles), read_options)
    if report and table.n_rows < 2:
        raise ValueError("A report needs at least two rows.")
    model = build_model(family, task, seed, settings)
    _fit(console, model, file, table, scheduler)
    if output:
        stable_elm.save(model, output)

    X, y = table.in_hand(_MOST_ROWS_TO_VALIDATE)
    results, method = _validate(model, X, y, folds, seed) if folds and len(y) > 1 else ({}, "")
    if report:
        from stable_elm.report.model_page import write_model_page

        write_model_page(report, model, X, results, method, console.notes, console.warnings)
    console.saved(output)
    result = {
        "task": task,
        "n_rows": table.n_rows,
        "targets": list(table.targets),
        "inputs": table.inputs,
    }
    print_result(
        as_json,
        result | {"model": family, "validation": method, "scores": score_rows(results)},
        method,
    )


def build_model(family: str, task: str, seed: int, settings: tuple[str, ...] = ()) -> Any:
    kind = BY_FLAG[family].estimator(task == "classification")
    model = kind(encoder=stable_elm.TableEncoder(), random_state=seed)
    for setting in settings:
        name, _, text = setting.partition("=")
        model.set_params(**{name: _value(text)})
    return model


def _value(text: str) -> Any:
    """As JSON or Python would write it, or else the text itself."""
    with suppress(ValueError):
        return json.loads(text.lower())
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(text)
    return text


def _fit(console: Console, model: Any, file: Any, table: Any, scheduler: str | None) -> None:
    from stable_elm._runtime.estimator import set_state, state_of
    from stable_elm.cli.learning import training_data
    from stable_elm.tables.encode.notices import IDENTIFIER

    with training_data(table, scheduler) as (X, y), warnings.catch_warnings():
        warnings.filterwarnings("ignore", f".* {IDENTIFIER}")  # any that are left were asked for
        model.fit(X, y)
    layout = None if file.omits_zero_columns else tuple(file.names)
    set_state(model, state_of(model).as_read_from_file(layout, file.styles))
    solver = f", with the {model.solver_} solver" if hasattr(model, "solver_") else ""
    console.note(
        f"Fitted {type(model).__name__} to {table.n_rows:,} rows of {len(table.inputs):,} "
        f"inputs{solver}."
    )


def _validate(model: Any, X: Any, y: Any, folds: int, seed: int) -> tuple[dict[str, Any], str]:
    import numpy as np
    from sklearn.base import is_classifier

    from stable_elm.studies.validation import baseline_outcomes, make_splits, out_of_sample

    splits = make_splits(y, is_classifier(model), folds, np.random.default_rng(seed))
    method = f"{len(splits)}-fold cross-validation on {len(y):,} rows:"
    if len(y) > _MOST_ROWS_TO_CROSS_VALIDATE:
        splits = splits[:1]
        method = (
            f"Tested on {len(splits[0][1]):,} rows, after a fit to {len(splits[0][0]):,} others:"
        )
    own = {type(model).__name__: out_of_sample(model, X, y, splits)}
    return own | baseline_outcomes(model, X, y, splits), method

"""``stable-elm fit``."""

import ast
import json
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import stable_elm
from stable_elm.cli import options
from stable_elm.cli.console import Console, check_outputs, pass_console, print_result
from stable_elm.estimators.registry import BY_FLAG


@click.command("fit")
@options.data_argument
@options.roles
@options.group
@options.time_order
@options.weight
@click.option(
    "--class-weight", type=click.Choice(["balanced"]), help="Give every class the same say."
)
@click.option(
    "--threshold",
    type=options.SHARE,
    metavar="P",
    help="Predict the rarer of two classes wherever its probability is above this.",
)
@click.option(
    "--model",
    "family",
    type=click.Choice(list(BY_FLAG)),
    help="Model family. Default: auto, or elm for a LIBSVM file that uses over 2,000 columns.",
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
    class_weight: str | None,
    threshold: float | None,
    family: str | None,
    settings: tuple[str, ...],
    output: Path | None,
    report: Path | None,
    folds: int,
    seed: int,
    as_json: bool,
    scheduler: str | None,
    read_options: Any,
    **flags: Any,
) -> None:
    """Fit a model to a table, and estimate its error.

    DATA is a CSV, Excel, Parquet, ARFF, KEEL, LIBSVM or MATLAB file, a folder of CSV or Parquet
    files, or - for standard input.
    """
    from stable_elm.cli.folds import Estimate, check_roles, groups_of, times_of
    from stable_elm.cli.sparse_files import SparseRows, is_wide, lacks_names
    from stable_elm.studies.outcomes import score_rows
    from stable_elm.tables.encode.roles import Roles
    from stable_elm.tables.io.reading import open_table
    from stable_elm.tables.io.training import training_table

    check_outputs({"model": output, "report": report}, [data])
    if folds == 1 or (report and not folds):
        raise click.UsageError("--folds must be at least 2, or 0 when there is no --report.")
    check_roles(roles := Roles(**flags))
    if roles.group and scheduler:
        raise click.UsageError("--group needs the rows in memory, so it cannot use --scheduler.")
    by_class = {"class_weight": class_weight, "threshold": threshold}
    needs_columns = report or scheduler or roles != Roles(task=roles.task)
    needs_columns = needs_columns or any("direct_links" in own or "rbf" in own for own in settings)
    keeps_sparse = not needs_columns and (family is None or BY_FLAG[family].takes_wide_rows)
    file = open_table(data, replace(read_options, keeps_sparse=keeps_sparse))
    is_set_for_auto = bool(settings) and family is None
    if keeps_sparse and (lacks_names(file) if is_set_for_auto else is_wide(file)):
        rows, task = SparseRows.for_training(file, roles.task, read_options)
        rows.fit(model := build_model(family or "elm", task, seed, settings, **by_class))
        n_rows, n_inputs = rows.X.shape
        console.note(
            f"Fitted {type(model).__name__} to {n_rows:,} sparse rows of {n_inputs:,} inputs."
        )
        if output:
            stable_elm.save(model, output)
        results, method = rows.estimate(model, folds, seed)
        console.saved(output)
        result = {"task": task, "n_rows": n_rows, "targets": ["label"], "inputs": []}
        result |= {"model": family or "elm", "validation": method, "scores": score_rows(results)}
        print_result(as_json, result, method)
        return
    family = family or "auto"
    table, task = training_table(file, roles, read_options)
    table = table.whole() if roles.group else table
    times_of(table, roles)  # so that a bad column is refused before the fit
    if report and table.n_rows < 2:
        raise ValueError("A report needs at least two rows.")
    model = build_model(family, task, seed, settings, **by_class)
    _fit(console, model, file, table, scheduler, groups_of(table, roles))
    if output:
        stable_elm.save(model, output)

    estimate = Estimate.of(console, model, table, roles, folds, seed)
    X, results, method = estimate.X, estimate.results, estimate.method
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


def build_model(
    family: str, task: str, seed: int, settings: tuple[str, ...] = (), **by_class: Any
) -> Any:
    kind = BY_FLAG[family].estimator(task == "classification")
    model = kind(encoder=stable_elm.TableEncoder(), random_state=seed)
    for setting in settings:
        name, _, text = setting.partition("=")
        model.set_params(**{name: _value(text)})
    for name, value in by_class.items():
        if value is not None:
            if task != "classification":
                raise click.UsageError(f"--{name.replace('_', '-')} is for classes; see --task.")
            model.set_params(**{name: value})
    return model


def _value(text: str) -> Any:
    """As JSON or Python would write it, or else the text itself."""
    with suppress(ValueError):
        return json.loads(text if "{" in text else text.lower())
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(text)
    return text


def _fit(
    console: Console, model: Any, file: Any, table: Any, scheduler: str | None, groups: Any
) -> None:
    from stable_elm._runtime.estimator import set_state, state_of
    from stable_elm.cli.learning import training_data
    from stable_elm.tables.encode.notices import IDENTIFIER

    with training_data(table, scheduler) as data, warnings.catch_warnings():
        warnings.filterwarnings("ignore", f".* {IDENTIFIER}")  # any that are left were asked for
        model.fit(*data, groups=groups)
    layout = None if file.omits_zero_columns else tuple(file.names)
    set_state(model, state_of(model).as_read_from_file(layout, file.styles))
    solver = f", with the {model.solver_} solver" if hasattr(model, "solver_") else ""
    console.note(
        f"Fitted {type(model).__name__} to {table.n_rows:,} rows of {len(table.inputs):,} "
        f"inputs{solver}."
    )
    if getattr(model, "threshold", None):
        rare = model.classes_.tolist()[state_of(model).rare_class]
        console.note(f"It predicts {rare!r} wherever its probability is above {model.threshold:g}.")

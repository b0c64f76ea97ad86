"""``stable-elm evaluate``."""

from pathlib import Path
from typing import Any

import click

from stable_elm.cli import options
from stable_elm.cli.console import Console, check_outputs, pass_console, print_result

_MOST_ROWS_FOR_BASELINES = 25_000


@click.command("evaluate")
@options.model_argument
@options.data_argument
@options.truth
@options.weight
@options.require_targets
@options.report
@options.as_json
@options.reading
@pass_console
def command(
    console: Console,
    model_file: Path,
    data: Path,
    targets: tuple[str, ...],
    weight: str | None,
    report: Path | None,
    as_json: bool,
    read_options: Any,
) -> None:
    """Score a saved model on a table whose targets are known."""
    import numpy as np
    from sklearn.base import is_classifier

    from stable_elm.cli.folds import recall_note
    from stable_elm.cli.matching import labelled_for, load_table_model, open_for
    from stable_elm.cli.sparse_files import SparseRows
    from stable_elm.studies.cautions import about_results, about_rows
    from stable_elm.studies.outcomes import COVERAGES, outcomes_of, pooled, score_rows
    from stable_elm.studies.validation import Validation, make_splits

    check_outputs({"report": report}, [model_file, data])
    model = load_table_model(model_file)
    file = open_for(model, data, read_options)
    if rows := SparseRows.for_model(model, file, read_options, targets, weight, report):
        found = outcomes_of(model, rows.X, rows.typed_for(model), COVERAGES[-1:])
        scores = score_rows({type(model).__name__: found})
        result = {"n_rows": len(rows.y), "targets": rows.y.column_names, "scores": scores}
        print_result(as_json, result, f"The saved model on {len(rows.y):,} rows:")
        return
    table = labelled_for(model, file, targets, read_options, weight)
    parts = []
    for read in table.readers():
        for (X, y, weights), _ in read():
            parts.append(outcomes_of(model, X, y, COVERAGES if report else COVERAGES[-1:], weights))
    results, method = (
        {type(model).__name__: pooled(parts)},
        f"The saved model on {table.n_rows:,} rows",
    )
    some = table.thinned(_MOST_ROWS_FOR_BASELINES)
    X, y = some.in_hand()
    if len(y) > 1:
        splits = make_splits(y, is_classifier(model), 5, np.random.default_rng(0))
        results |= Validation(X, y, splits, weights=some.weights).baselines(model)
        method += f", beside baselines cross-validated on {len(y):,} of them"
    elif report:
        raise ValueError("A report needs at least two rows.")
    for concern in (*about_results(model, X, results, table.n_rows, True), *about_rows(X)):
        console.warn(concern)
    method += recall_note(results)
    if report:
        from stable_elm.report.model_page import write_model_page

        text = f"{method}. The figures hold only if the model was not trained on these rows."
        write_model_page(report, model, X, results, text, console.notes, console.warnings)
    result = {"n_rows": table.n_rows, "targets": list(table.targets), "scores": score_rows(results)}
    print_result(as_json, result, f"{method}:")

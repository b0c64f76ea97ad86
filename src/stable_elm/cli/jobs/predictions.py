"""The columns that ``predict`` writes, and those that ``--keep`` carries through."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from sklearn.base import is_classifier

from stable_elm._runtime.progress import advancing
from stable_elm._runtime.state import state_of
from stable_elm.cli.jobs.matching import inputs_in
from stable_elm.cli.jobs.sparse_files import SparseRows
from stable_elm.io.reading import find_columns, gather
from stable_elm.io.table_file import Piece, ReadOptions, TableFile
from stable_elm.io.writing import keeps_types


def predicted_tables(
    model: Any, file: TableFile, options: ReadOptions, kept: list[Piece], *asked: Any
) -> Iterator[pa.Table]:
    """One for each part of the file. ``asked`` are the last arguments of `prediction_columns`."""
    n_rows = 0
    if rows := SparseRows.for_model(model, file, options):
        parts, extras = iter([rows.X]), iter([gather(kept)] if kept else [])
    else:
        parts, extras = _parts(inputs_in(file, model, options)), _parts(kept)
    with advancing("Predicting", None) as advance:
        for X in parts:
            table = pa.table(prediction_columns(model, X, *asked))
            yield with_carried(next(extras), table) if kept else table
            advance(len(table))
            n_rows += len(table)
    if not n_rows:
        raise ValueError("The file has no rows to predict.")


def _parts(pieces: list[Piece]) -> Iterator[pa.Table]:
    return (table for piece in pieces for table in piece())


def prediction_columns(
    model: Any, X: Any, coverage: float, quantiles: list[float], flag_outside: bool
) -> dict[str, Any]:
    """With several targets, each column's name starts with its target's."""
    n_rows = X.shape[0]
    predicted = model.predict(X).reshape(n_rows, -1)
    if is_classifier(model):
        if quantiles:
            raise ValueError("A classifier gives probabilities: leave out --quantiles.")
        chances = model.predict_proba(X)
        pairs = zip(
            state_of(model).targets.classes,
            chances if isinstance(chances, list) else [chances],
            strict=True,
        )
        details = [
            {f"probability_{label}": p for label, p in zip(c, probabilities.T, strict=True)}
            for c, probabilities in pairs
        ]
    else:
        ends = (end.reshape(n_rows, -1).T for end in model.predict_interval(X, coverage))
        details = [{"lower": lower, "upper": upper} for lower, upper in zip(*ends, strict=True)]
    if quantiles:
        by_level = model.predict_quantiles(X, quantiles).reshape(n_rows, -1, len(quantiles))
        for target, detail in enumerate(details):
            detail |= {f"quantile_{q}": by_level[:, target, i] for i, q in enumerate(quantiles)}
    names = state_of(model).targets.names or [f"y{j}" for j in range(len(details))]
    columns = {
        (f"{target}_{name}" if len(details) > 1 else name): values
        for target, prediction, detail in zip(names, predicted.T, details, strict=True)
        for name, values in ({"prediction": prediction} | detail).items()
    }
    return columns | ({"outside_training": model.outside_training(X)} if flag_outside else {})


def carried(file: TableFile, keep: tuple[str, ...], output: Path | None = None) -> list[Piece]:
    """As they were written, or with their types if the output has types."""
    kind = "copy" if keeps_types(output) else "verbatim"
    return file.select(dict.fromkeys(find_columns(keep, file.names), kind)) if keep else []


def with_carried(extras: pa.Table, table: pa.Table) -> pa.Table:
    if clash := set(extras.column_names) & set(table.column_names):
        raise ValueError(f"--keep {min(clash)}: the output already has such a column.")
    return pa.table([*extras.columns, *table.columns], [*extras.column_names, *table.column_names])

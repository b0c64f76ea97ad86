"""The folds that ``--group`` and ``--time`` ask for, and the figures that come of them."""

from dataclasses import dataclass
from typing import Any, Self

import click
import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from stable_elm._data.subjects import group_numbers
from stable_elm._numerics.arrays import Array
from stable_elm.cli.console import Console
from stable_elm.studies import cautions
from stable_elm.studies.outcomes import ClassOutcome, Outcome, target_columns
from stable_elm.studies.validation import Validation, group_splits, make_splits, time_splits
from stable_elm.tables.encode.columns import plain
from stable_elm.tables.encode.roles import Roles
from stable_elm.tables.io.files import TableError
from stable_elm.tables.io.labelled import LabelledTable
from stable_elm.tables.io.reading import find_columns

_MOST_ROWS_TO_CROSS_VALIDATE = 3000
_MOST_ROWS_TO_VALIDATE = 25_000


def check_roles(roles: Roles) -> None:
    if roles.group and roles.time:
        raise click.UsageError("Pass --group or --time, not both.")


def _column(table: LabelledTable, name: str, flag: str) -> pa.ChunkedArray:
    return table.complete_column(find_columns([name], table.sample.column_names)[0], flag)


def groups_of(table: LabelledTable, roles: Roles) -> Array | None:
    if not roles.group:
        return None
    return group_numbers(
        pa.table({"group": _column(table, roles.group, "--group")}), len(table.sample)
    )


def times_of(table: LabelledTable, roles: Roles) -> Array | None:
    if not roles.time:
        return None
    column = plain(_column(table, roles.time, "--time").combine_chunks())
    if column.type == pa.string():
        raise TableError(
            f"--time {roles.time!r} must hold dates or numbers, but has {column[0].as_py()!r}."
        )
    return np.asarray(column.to_numpy(zero_copy_only=False))


@dataclass(frozen=True)
class Estimate:
    X: pa.Table
    results: dict[str, list[Outcome]]
    method: str

    @classmethod
    def of(
        cls, console: Console, model: Any, table: LabelledTable, roles: Roles, folds: int, seed: int
    ) -> Self:
        """The model's error on unseen rows. It prints what casts doubt on the model or on that."""
        table, rng = table.thinned(_MOST_ROWS_TO_VALIDATE), np.random.default_rng(seed)
        (X, y), groups, times = table.in_hand(), groups_of(table, roles), times_of(table, roles)
        if not folds or len(y) < 2:
            return cls(X, {}, "")
        first, *_ = columns = list(target_columns(y).values())
        concerns, others = list(cautions.about_rows(X)), "others"
        if times is not None:
            splits, others = time_splits(times, folds), "earlier ones"
            method = f"Tested on {len(splits)} stretches of {roles.time!r}, fitting earlier rows"
        elif groups is not None:
            splits, others = group_splits(groups, folds, rng), f"of other {roles.group!r} groups"
            method = f"{len(splits)}-fold cross-validation by {roles.group!r} on {len(y):,} rows"
        else:
            splits = make_splits(y, is_classifier(model), folds, rng)
            method = f"{len(splits)}-fold cross-validation on {len(y):,} rows"
            concerns += cautions.about_random_folds(X, first)
        if len(y) > _MOST_ROWS_TO_CROSS_VALIDATE:
            splits = splits[:1] if times is None else splits[-1:]
            n_train, n_test = map(len, splits[0])
            method = f"Tested on {n_test:,} rows, after a fit to {n_train:,} {others}"
        validation = Validation(X, y, splits, groups, table.weights)
        results = {type(model).__name__: validation.outcomes(model)} | validation.baselines(model)
        for own in columns if is_classifier(model) and table.is_whole else ():
            concerns += cautions.about_classes(own)
        tested = np.concatenate([test for _, test in splits])
        n_independent = len(tested if groups is None else np.unique(groups[tested]))
        for concern in (
            *cautions.about_results(model, X, results, n_independent, False),
            *concerns,
        ):
            console.warn(concern)
        return cls(X, results, f"{method}{recall_note(results)}:")


def recall_note(results: dict[str, list[Outcome]]) -> str:
    own = next(iter(results.values()))
    rare = [repr(each.rare_class) for each in own if isinstance(each, ClassOutcome)]
    return f" (recall is of {' and '.join(rare)})" if rare else ""

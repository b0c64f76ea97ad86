"""Reasons to distrust a model or its figures, in plain words, for the terminal and the report."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import listing
from stable_elm.studies.outcomes import HEADLINE_COVERAGE, Outcome, RegressionOutcome
from stable_elm.studies.responses import column_importances
from stable_elm.tables.encode.columns import plain_table
from stable_elm.tables.encode.frames import take_rows

_FEW_ROWS = 100
_FEW_IN_A_CLASS = 10
_ROWS_IN_ORDER, _SMOOTH = 5000, 0.7


def about_results(
    model: Any, X: Any, results: dict[str, list[Outcome]], n_independent: int, is_saved: bool
) -> Iterator[str]:
    """``results`` holds the outcomes of the model, then of the naive and the linear baseline.

    A saved model meets rows from elsewhere, so its failings there need not be the inputs' fault.
    """
    for outcome, *baselines in zip(*results.values(), strict=True):
        if baselines:
            yield from _against_baselines(model, X, outcome, *baselines, is_saved=is_saved)
        if isinstance(outcome, RegressionOutcome):
            yield from _about_coverage(outcome, min(n_independent, len(outcome.truth)), is_saved)
        elif (
            outcome.scores()["recall"] < 0.5
            and np.sum(outcome.truth == outcome.rare_class) >= _FEW_IN_A_CLASS
        ):
            remedy = (
                "--threshold or --class-weight balanced"
                if len(outcome.chances) == 2
                else "--class-weight balanced"
            )
            yield (
                f"Only {outcome.scores()['recall']:.0%} of the rows of {outcome.rare_class!r} "
                f"are found. To find more, at the cost of false alarms, fit with {remedy}."
            )


def _against_baselines(
    model: Any, X: Any, outcome: Outcome, naive: Outcome, linear: Outcome, *, is_saved: bool
) -> Iterator[str]:
    name = repr(outcome.target)
    # Weights by class give up the log loss on purpose.
    is_weak = outcome.loss >= 0.95 * naive.loss and outcome.scores().get("auc", 0.5) < 0.65
    if is_weak and naive.loss > 0:
        cause = (
            ""
            if is_saved or linear.loss < 0.95 * naive.loss
            else " The inputs say little about it."
        )
        yield f"For {name} the model is hardly better than a constant guess.{cause}"
    elif is_saved and linear.loss < 0.7 * outcome.loss:
        yield f"For {name} a linear fit to these rows does much better: the model may be stale."
    elif not is_saved and outcome.loss >= linear.loss > 0:
        yield f"For {name} a linear model does as well, and is easier to explain."
    if outcome.error < 0.02 * naive.error:
        (leader, share), *others = column_importances(model, X).items()
        if share > 0.95 and others:
            yield f"{leader!r} alone all but gives {name}. Will it be known when you predict?"


def _about_coverage(outcome: RegressionOutcome, n: int, is_saved: bool) -> Iterator[str]:
    achieved = outcome.coverage(HEADLINE_COVERAGE)
    if achieved < HEADLINE_COVERAGE - 3 * np.sqrt(0.95 * 0.05 / n):
        yield (
            f"The 95% intervals for {outcome.target!r} held only {achieved:.0%} of the values. "
            f"Treat them as too narrow{': these rows differ from those learned' * is_saved}."
        )


def about_rows(X: pa.Table) -> Iterator[str]:
    if len(X) < _FEW_ROWS:
        yield f"There are only {len(X)} rows, so every figure here is rough."
    pairs = zip(X.column_names, X.columns, strict=True)
    if sparse := [n for n, own in pairs if own.is_null(nan_is_null=True).to_numpy().mean() > 0.3]:
        yield f"Over 30% of the cells are missing in {listing(sparse)}."


def about_classes(y: Array) -> Iterator[str]:
    classes, counts = np.unique(y, return_counts=True)
    if len(rare := classes[counts < _FEW_IN_A_CLASS]):
        yield (
            f"Classes with fewer than {_FEW_IN_A_CLASS} rows will often be missed: "
            f"{listing(rare.tolist())}."
        )


def about_random_folds(X: Any, y: Array) -> Iterator[str]:
    """Of rows in their given order."""
    table = plain_table(take_rows(X, np.arange(min(len(y), _ROWS_IN_ORDER))))
    y = y[: len(table)]
    cells = (map(str, column.to_pylist()) for column in table.columns)
    rows = list(zip(*cells, map(str, y), strict=True))
    if (copies := 1 - len(set(rows)) / len(rows)) > 0.1:
        yield (
            f"{copies:.0%} of the rows repeat another. If they are copies, the errors here are "
            "smaller than they will be on new rows."
        )
    advice = "to judge a forecast, test on later rows with --time (cv=TimeSeriesSplit())."
    if dates := [field.name for field in table.schema if pa.types.is_timestamp(field.type)]:
        yield (
            f"The table has dates ({listing(dates)}). Random folds measure filling in between "
            f"known dates; {advice}"
        )
    elif _is_a_series(table, y):
        yield (
            "The rows look like a time series: each is close to the one before. Random folds "
            f"measure filling in between known rows; {advice}"
        )


def _is_a_series(table: pa.Table, y: Array) -> bool:
    """The target and a third of the measured inputs wander. Sorting and sweeps do not count."""

    def is_measured(values: Array) -> bool:
        return len(np.unique(values)) > max(len(values) ** 0.5 * 2, 20)

    def wanders(values: Array) -> bool:
        ranks = np.unique(values, return_inverse=True)[1].astype(float)
        steps = np.diff(ranks)
        turns = min(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0))
        return bool(turns > 2 and np.mean(steps**2) < 2 * (1 - _SMOOTH) * ranks.var())

    def rises(values: Array) -> bool:
        return bool((np.diff(values) > 0).all())

    numbers = (own.drop_null().to_numpy() for own in table.columns if own.type == pa.float64())
    measured = list(filter(is_measured, numbers))
    n_wandering = sum(map(wanders, measured))
    has_clock = any(map(rises, measured)) and len(measured) > 1
    return (n_wandering >= max(len(measured) / 3, 1) or has_clock) and wanders(y)

"""Reasons to distrust a model or its figures, in plain words, for the terminal and the report."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import listing
from stable_elm._runtime.text import cell
from stable_elm.evaluation.validate.events import Costs, Events
from stable_elm.evaluation.validate.outcomes import HEADLINE_COVERAGE, Outcome, RegressionOutcome
from stable_elm.evaluation.validate.responses import column_importances, has_columns
from stable_elm.io.columns import plain_table
from stable_elm.io.sparse import is_sparse

_FEW_IN_A_CLASS = 10


def about_results(
    model: Any, X: Any, results: dict[str, list[Outcome]], n_independent: int, is_saved: bool
) -> Iterator[str]:
    """``results`` holds the outcomes of the model, then of the naive and the linear baseline.

    A saved model meets rows from elsewhere, so its failings there need not be the inputs' fault.
    """
    for j, (outcome, *baselines) in enumerate(zip(*results.values(), strict=True)):
        if is_saved and (unknown := _never_learned(model, j, outcome)):
            yield unknown
        elif len(baselines) == 2:
            yield from _against_baselines(model, X, outcome, *baselines, is_saved=is_saved)
        yield from _about_cost(outcome, getattr(model, "threshold", None))
        if isinstance(outcome, RegressionOutcome):
            n = min(n_independent, len(outcome.truth))
            yield from _about_bias(outcome, n)
            yield from _about_coverage(outcome, n, is_saved)
        elif (
            outcome.scores().get("recall", 1.0) < 0.5
            and np.sum(outcome.truth == outcome.rare_class) >= _FEW_IN_A_CLASS
        ):
            remedy = (
                "--cost MISS:ALARM or --threshold"
                if len(outcome.chances) == 2
                else "--class-weight balanced"
            )
            yield (
                f"Only {outcome.scores()['recall']:.0%} of the rows of {outcome.rare_class!r} "
                f"are found. To find more, at the cost of false alarms, fit with {remedy}."
            )


def _never_learned(model: Any, j: int, outcome: Outcome) -> str:
    if isinstance(outcome, RegressionOutcome):
        return ""
    known = model.classes_[j] if isinstance(model.classes_, list) else model.classes_
    labels = set(known.tolist())
    if not (strangers := [label for label in outcome.truth.tolist() if label not in labels]):
        return ""
    return (
        f"The model never learned the class {listing(list(dict.fromkeys(strangers)))} of "
        f"{outcome.target!r}, so {len(strangers):,} of the {len(outcome.truth):,} rows count as "
        "wrong."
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
    elif is_saved and naive.loss > 0 and linear.loss < 0.7 * outcome.loss:
        yield f"For {name} a linear fit to these rows does much better: the model may be stale."
    elif not is_saved and outcome.loss >= linear.loss > 0:
        yield f"For {name} a linear model does as well or better, and is easier to explain."
    if outcome.error < 0.02 * naive.error and has_columns(model):
        (leader, share), *others = column_importances(model, X).items()
        if share > 0.95 and others:
            yield f"{leader!r} alone all but gives {name}. Will it be known when you predict?"


def _about_cost(outcome: Outcome, threshold: float | None) -> Iterator[str]:
    if threshold and (events := Events.of(outcome, is_asked=True)) and events.n_events:
        costs, every = Costs.implied_by(threshold), np.ones(len(events.happened), bool)
        least, name = min((events.cost(every, costs), "every"), (events.cost(~every, costs), "no"))
        if events.cost(events.is_flagged, costs) > least:
            yield f"On these rows it would cost less to flag {name} row than to follow the model."


def _about_bias(outcome: RegressionOutcome, n: int) -> Iterator[str]:
    """Where it is beyond chance, at three standard errors, and also a fair part of the error."""
    if abs(outcome.bias) > max(3 / np.sqrt(n), 0.25) * outcome.error:
        yield (
            f"The predictions of {outcome.target!r} run {cell('', abs(outcome.bias))} "
            f"{'low' if outcome.bias > 0 else 'high'} on average."
        )


def _about_coverage(outcome: RegressionOutcome, n: int, is_saved: bool) -> Iterator[str]:
    achieved = outcome.scores().get("coverage", 1.0)
    if achieved < HEADLINE_COVERAGE - 3 * np.sqrt(0.95 * 0.05 / n):
        yield (
            f"The 95% intervals for {outcome.target!r} held only {achieved:.0%} of the values. "
            f"Treat them as too narrow{': these rows differ from those learned' * is_saved}."
        )


def about_rows(X: Any) -> Iterator[str]:
    X = pa.table({}) if is_sparse(X) else plain_table(X)
    pairs = zip(X.column_names, X.columns, strict=True)
    if sparse := [
        n for n, column in pairs if column.is_null(nan_is_null=True).to_numpy().mean() > 0.3
    ]:
        yield f"Over 30% of the cells are missing in {listing(sparse)}."


def about_classes(y: Array) -> Iterator[str]:
    classes, counts = np.unique(y, return_counts=True)
    if len(rare := classes[counts < _FEW_IN_A_CLASS]):
        yield (
            f"Classes with fewer than {_FEW_IN_A_CLASS} rows will often be missed: "
            f"{listing(rare.tolist())}."
        )

"""Reasons to distrust a model, in plain words."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from stable_elm._runtime.checks import listing
from stable_elm.studies.outcomes import HEADLINE_COVERAGE, Outcome, RegressionOutcome

_FEW_ROWS = 100
_FEW_IN_A_CLASS = 10


def about_outcome(
    outcome: Outcome, naive: Outcome, linear: Outcome, shares: dict[str, float]
) -> Iterator[str]:
    name, n = repr(outcome.target), len(outcome.truth)
    if outcome.error >= 0.95 * naive.error:
        yield (
            f"For {name} the model is hardly better than a constant guess. The inputs say little "
            "about it."
        )
    elif outcome.error >= linear.error > 0:
        yield f"For {name} a linear model does as well, and is easier to explain."
    leader, share = next(iter(shares.items()))
    if outcome.error < 0.02 * naive.error and share > 0.95 and len(shares) > 1:
        yield (
            f"{leader!r} alone all but gives {name}. Check that it will be known when you predict."
        )
    if isinstance(outcome, RegressionOutcome):
        achieved = outcome.coverage(HEADLINE_COVERAGE)
        if achieved < HEADLINE_COVERAGE - 2 * np.sqrt(0.95 * 0.05 / n) - 0.005:
            yield (
                f"The 95% intervals for {name} held only {achieved:.0%} of the values. Treat them "
                "as too narrow."
            )
        return
    classes, counts = np.unique(outcome.truth, return_counts=True)
    if len(rare := classes[counts < _FEW_IN_A_CLASS]):
        yield (
            f"Classes with fewer than {_FEW_IN_A_CLASS} rows will often be missed: "
            f"{listing(rare.tolist())}."
        )


def about_table(X: pa.Table) -> Iterator[str]:
    if len(X) < _FEW_ROWS:
        yield f"There are only {len(X)} rows, so every figure here is rough."
    gaps = {
        name: column.is_null(nan_is_null=True).to_numpy().mean()
        for name, column in zip(X.column_names, X.columns, strict=True)
    }
    if sparse := [name for name, share in gaps.items() if share > 0.3]:
        yield f"Over 30% of the cells are missing in {listing(sparse)}."
    copies = 1 - len(
        set(zip(*(map(str, column.to_pylist()) for column in X.columns), strict=True))
    ) / len(X)
    if copies > 0.1:
        yield (
            f"{copies:.0%} of the rows repeat the inputs of another. If they are copies, "
            "the errors "
            "here are smaller than they will be on new rows."
        )
    if dates := [
        field.name
        for field in X.schema
        if pa.types.is_timestamp(field.type) or pa.types.is_date(field.type)
    ]:
        yield (
            f"The table has dates ({listing(dates)}). A random split measures filling in between "
            "known dates; to judge a forecast, evaluate on later rows."
        )

"""What ``optimize`` and ``suggest`` share: their arguments, checked, and the form of the answer."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY
from stable_elm._runtime.checks import check_number, listing
from stable_elm._runtime.warnings import ExtrapolationWarning, ModelWarning, suppress_warnings, warn
from stable_elm.estimators._base.tasks import interval_of
from stable_elm.experiments.axes import Axis, axes_of, table_of
from stable_elm.experiments.background import typical_rows
from stable_elm.experiments.constraints import alternatives_of, sum_condition
from stable_elm.experiments.failures import Failures
from stable_elm.experiments.goals import Goal
from stable_elm.experiments.mixtures import sums_in_training
from stable_elm.experiments.quantity import Quantity, with_columns
from stable_elm.experiments.region import Region, require_few_columns
from stable_elm.io.frames import in_memory
from stable_elm.models.auto.input_warp import spans_decades

_MOST_KNOWN_ROWS, _N_STAND_INS = 1000, 30


def rows_if_any(table: Any) -> Any:
    return None if table is None or not len(table := in_memory(table)) else table


@dataclass(frozen=True)
class Question:
    goal: Goal
    regions: list[Region]  # one for each way to meet the constraints
    coverage: float

    @classmethod
    def of(
        cls,
        purpose: str,
        model: Any,
        goal: Any,
        bounds: Any,
        fixed: Any,
        constraints: Any,
        continuous: Any,
        target: Any,
        coverage: float,
    ) -> Self:
        is_dict = isinstance(goal, Mapping)
        if is_dict and (target is not None or hasattr(model, "classes_")):
            raise ValueError("A dict of goals is for a regressor, and names the targets itself.")
        quantity = Quantity.of(model, 0 if is_dict else target, purpose)
        check_number("coverage", coverage, "(0, 1)")
        axes = axes_of(quantity.fitted, bounds, fixed, continuous or ())
        require_few_columns(len(axes), purpose)
        wanted = Goal.of(goal, quantity, axes)
        alternatives = alternatives_of(constraints, axes, quantity.names)
        return cls(wanted, [Region(axes, own, wanted.predicted) for own in alternatives], coverage)

    @property
    def quantity(self) -> Quantity:
        return self.goal.quantity

    @property
    def axes(self) -> list[Axis]:
        return self.regions[0].axes

    def for_search(self) -> Self:
        """With the sums that held in every run, unless a constraint speaks of all their parts.

        An input that was tried over decades is searched by ratios.
        """
        fitted, axes = self.quantity.fitted, list(self.axes)
        for j, (axis, span) in enumerate(zip(axes, fitted.inputs.spans, strict=True)):
            ends = fitted.seen.low[span.start], fitted.seen.high[span.start]
            if not axis.is_stated and spans_decades(*ends, fitted.seen.mean[span.start]):
                axes[j] = replace(axis, is_log=axis.code.kind == "number")
        if coded := [a.code.name for a in axes if a.step == 1 and -a.low == a.high in (1, 2)]:
            warn(
                f"{listing(coded)} held only whole numbers, and stay whole. If they are coded "
                "units, list them under continuous= (--continuous).",
                ModelWarning,
            )
        stated = [condition.used for region in self.regions for condition in region.conditions]
        sums = [
            sum_condition(axes, parts, total)
            for parts, total in sums_in_training(self.quantity.fitted)
            if not any(used.issuperset(parts) for used in stated)
        ]
        return replace(
            self, regions=[replace(region, axes=axes).within(*sums) for region in self.regions]
        )

    def known(self, rng: np.random.Generator | None = None) -> Array:
        """The cells of the runs that the model holds, for any target; with ``rng``, of some."""
        fitted = self.quantity.fitted
        stored = (replace(fitted, predictors=(own,)).stored_rows for own in fitted.predictors)
        rows = np.unique(np.vstack(list(stored)), axis=0)
        return fitted.inputs.decoded(rng.permutation(rows)[:_MOST_KNOWN_ROWS] if rng else rows)

    def cells_of(self, runs: Any) -> Array:
        inputs = self.quantity.fitted.inputs
        if (runs := rows_if_any(runs)) is None:
            return np.empty((0, inputs.n_columns))
        with suppress_warnings(ExtrapolationWarning):
            return inputs.decoded(inputs(runs).matrix)

    def failures(self, failed: Array) -> Failures | None:
        if not len(failed):
            return None
        if not len(good := self.known()):
            good = self.quantity.fitted.inputs.decoded(typical_rows(self.quantity, _N_STAND_INS))
        return Failures.of(self.axes, good, failed)

    def is_allowed(self, cells: Array) -> Array:
        """By the limits that the user stated."""
        pairs = zip(self.axes, cells.T, strict=True)
        stated = (axis.allows(column) for axis, column in pairs if axis.is_stated)
        is_met = np.any([~region.violations(cells).any(axis=1) for region in self.regions], axis=0)
        return np.all([is_met, *stated], axis=0)

    def answer(self, cells: Array, if_outside: str = "") -> pa.Table:
        X, fitted = self.quantity.encoded(cells), self.quantity.fitted
        is_beyond = fitted.seen.outside(X, 0) & ~fitted.inputs.is_token
        for span in fitted.inputs.spans:  # a date's cycles are never new
            is_beyond[:, span.start + 1 : span.stop] = False
        table = self.beside(table_of(self.axes, cells), cells, is_beyond.any(axis=1))
        if if_outside and table.columns[-1].to_numpy().any():
            names = listing(fitted.inputs.columns_of(is_beyond.max(axis=0)))
            cause = f"{names} is beyond the training range" if names else "no rows are like it"
            warn(
                f"{if_outside}: {cause}. Try it before you rely on it, or narrow the bounds.",
                ExtrapolationWarning,
            )
        return table

    def beside(self, inputs: pa.Table, cells: Array, is_novel: Any) -> pa.Table:
        """The inputs, with the predictions, their intervals, and ``outside``."""
        quantity, goal, X = self.quantity, self.goal, self.quantity.encoded(cells)
        columns: dict[str, Any] = {"prediction": quantity(X)}
        columns |= dict.fromkeys(("lower", "upper"), pa.nulls(len(X), pa.float64()))
        if not quantity.is_probability:
            lower, upper = interval_of(quantity.model, self.coverage)(NUMPY, X)
            columns |= {"lower": lower[:, quantity.position], "upper": upper[:, quantity.position]}
        if goal.is_dict:
            columns, predicted = {}, goal.predicted(cells)
            for j, name in enumerate(quantity.names):
                mean = predicted[:, cells.shape[1] + j]
                columns |= {name: mean, f"{name}_lower": lower[:, j], f"{name}_upper": upper[:, j]}
            columns |= {e.text: e(predicted) for e in goal.expressions if e.column is None}
            columns["chance"] = np.exp(goal.log_chance(cells))
        outside = quantity.fitted.outside()(NUMPY, X)[0][:, 0] | is_novel
        return with_columns(inputs, columns | {"outside": outside})

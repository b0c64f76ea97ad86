"""What is wanted of the targets: aims to raise, lower or hit, and specifications to meet."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
from scipy.special import log_ndtr, ndtri

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY
from stable_elm._runtime.checks import listing
from stable_elm.experiments.axes import Axis
from stable_elm.experiments.constraints import Expression, expression_of
from stable_elm.experiments.quantity import Quantity

_MOST_AIMS, _N_DRAWS, _LARGEST = 4, 32, 1e150


@dataclass(frozen=True)
class Aim:
    expression: Expression
    sign: int  # 1 for the maximum, -1 for the minimum
    value: float | None  # to hit instead

    @classmethod
    def of(cls, expression: Expression, goal: Any) -> Self:
        sign, value = {"max": 1, "min": -1}.get(str(goal).lower(), 0), None
        if not sign and (value := _number(goal)) is None:
            raise ValueError(
                f'goal must be "max", "min" or a number to hit, or a dict of those and of pairs '
                f"(low, high); got {goal!r}."
            )
        return cls(expression, sign, value)

    def merit(self, values: Array) -> Array:
        return self.sign * values if self.value is None else -abs(values - self.value)


@dataclass(frozen=True)
class Specification:
    expression: Expression
    low: float
    high: float

    @classmethod
    def of(cls, expression: Expression, sides: Any) -> Self:
        given = zip(sides, (-np.inf, np.inf), strict=False)
        ends = np.array([end if side is None else _number(side) for side, end in given], float)
        if len(sides) != 2 or not ends[0] < ends[1] or np.isinf(ends).all():
            raise ValueError(
                f"The specification of {expression.text!r} must be (low, high), with low below "
                f"high and None for an open side; got {sides!r}."
            )
        return cls(expression, *ends.tolist())

    def log_chance(self, mean: Array, deviation: Array) -> Array:
        """Under a normal distribution. It is taken in the nearer tail, to keep its digits."""
        with np.errstate(all="ignore"):
            a, b = (
                (end - mean) / np.maximum(deviation, 1e-12 * abs(mean) + 1e-300)
                for end in (self.low, self.high)
            )
            a, b = np.clip(np.where(a > -b, (-b, -a), (a, b)), -1e6, 1e6)
            return log_ndtr(b) + np.log1p(-np.minimum(np.exp(log_ndtr(a) - log_ndtr(b)), 1 - 1e-16))


@dataclass(frozen=True)
class Goal:
    quantity: Quantity
    aims: list[Aim]
    specifications: list[Specification]
    is_dict: bool

    @classmethod
    def of(cls, goal: Any, quantity: Quantity, axes: list[Axis]) -> Self:
        if not isinstance(goal, Mapping):
            own = Expression.of_column(quantity.title, len(axes) + quantity.position)
            return cls(quantity, [Aim.of(own, goal)], [], False)
        aims, specifications = [], []
        for key, wanted in goal.items():
            expression = expression_of(key, axes, quantity.names)
            if isinstance(wanted, tuple | list):
                specifications.append(Specification.of(expression, wanted))
            else:
                aims.append(Aim.of(expression, wanted))
        if len(aims) > _MOST_AIMS:
            raise ValueError(
                f"A goal has at most {_MOST_AIMS} aims. Make the others specifications."
            )
        if not (found := cls(quantity, aims, specifications, True)).targets:
            raise ValueError(f"The goal names none of the targets, {listing(quantity.names)}.")
        return found

    @property
    def expressions(self) -> list[Expression]:
        return [aim.expression for aim in self.aims] + [s.expression for s in self.specifications]

    @property
    def targets(self) -> list[int]:
        """The positions of those that it depends on."""
        n_inputs = self.quantity.fitted.inputs.n_columns
        return sorted(
            {j - n_inputs for each in self.expressions for j in each.used if j >= n_inputs}
        )

    @property
    def lone_target(self) -> int | None:
        """If the one aim is a target by itself."""
        column = self.aims[0].expression.column if len(self.aims) == 1 else None
        position = -1 if column is None else column - self.quantity.fitted.inputs.n_columns
        return position if position >= 0 else None

    def predicted(self, cells: Array) -> Array:
        """[cells | predictions], of which the expressions are functions."""
        return np.hstack([cells, self.quantity.and_others(self.quantity.encoded(cells))])

    def merits(self, cells: Array) -> Array:
        """(rows, aims), at the predictions."""
        columns = self.predicted(cells)
        return np.column_stack(
            [np.zeros((len(cells), 0)), *(aim.merit(aim.expression(columns)) for aim in self.aims)]
        )

    def log_chance(self, cells: Array) -> Array:
        """That a new run meets every specification."""
        if not self.specifications:
            return np.zeros(len(cells))
        mean, deviation = self.quantity.fitted.mean_and_deviation(
            NUMPY, self.quantity.encoded(cells)
        )
        draws = mean[:, None] + deviation[:, None] * normal_draws(mean.shape[1])
        return self.log_chance_of(beside_draws(cells, draws))

    def log_chance_of(self, columns: Array) -> Array:
        """From (rows, draws, columns). The specifications count as independent."""
        logs = np.zeros(len(columns))
        for specification in self.specifications:
            values = specification.expression(columns)
            logs += specification.log_chance(values.mean(axis=1), values.std(axis=1))
        return logs


def beside_draws(cells: Array, draws: Array) -> Array:
    return np.concatenate([np.repeat(cells[:, None], draws.shape[1], axis=1), draws], axis=2)


@cache
def normal_draws(width: int) -> Array:
    """Evenly spread, with a mean of exactly 0 and a deviation of exactly 1."""
    ranks = np.random.default_rng(0).permuted(np.indices((_N_DRAWS, width))[0], axis=0)
    draws = ndtri((ranks + 0.5) / _N_DRAWS)
    return draws / draws.std(axis=0)


def _number(given: Any) -> float | None:
    with suppress(ValueError):
        if abs(value := float(str(given))) <= _LARGEST:
            return value
    return None

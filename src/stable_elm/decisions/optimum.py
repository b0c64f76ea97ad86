"""``optimize``."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array, root_mean_square
from stable_elm._numerics.ops import NUMPY
from stable_elm._runtime.checks import make_rng
from stable_elm._runtime.progress import advancing
from stable_elm._runtime.threads import own_threads
from stable_elm._runtime.warnings import ModelWarning, warn
from stable_elm.decisions.question import Question
from stable_elm.decisions.search import Search

_POOL, _N_STARTS, _N_GENERATIONS, _N_CHILDREN, _N_REFINED = 2048, 16, 18, 256, 3
_DEVIATION_WEIGHT = 0.3  # a miss of this many standard deviations is worth one less
_CLOSE = 1e-3


def optimize(
    model: Any,
    goal: str | float = "max",
    *,
    bounds: Mapping[Any, Any] | None = None,
    fixed: Mapping[Any, Any] | None = None,
    constraints: Sequence[str] = (),
    continuous: Collection[Any] = (),
    target: Any = None,
    coverage: float = 0.95,
    random_state: Any = 0,
) -> pa.Table:
    """Return the inputs that the model predicts to be best.

    Parameters
    ----------
    model : estimator, or a pipeline of a `TableEncoder` and one
    goal : "max", "min" or a number to hit
        Of many inputs that hit the number, those that the model is surer of are preferred.
    bounds : dict, optional
        By column: (low, high), or a category's allowed levels. The training range stands in for
        a column that is not named, and for None. An array's columns are x0, x1, and so on.
    fixed : dict, optional
        By column, its value.
    constraints : list of str
        Such as ``"cement + slag <= 500"``. They may name targets too, and are never run as code.
    continuous : list of columns
        Those that held only whole numbers, but may take others.
    target : name, optional
        Which of several targets, or the class whose probability is meant: by default the second
        of two.
    coverage : float, default=0.95
    random_state : int, Generator, RandomState or None, default=0

    Returns
    -------
    pyarrow.Table
        One row: the inputs, ``prediction``, ``lower``, ``upper``, and ``outside``, which marks
        inputs outside the data. A probability has no interval.
    """
    question = Question.of(
        "optimize", model, goal, bounds, fixed, constraints, continuous, target, coverage
    )
    region, quantity, rng = question.region, question.region.quantity, make_rng(random_state)
    question.warn_of_coded_units()

    def predicted(cells: Array) -> Array:
        return quantity(quantity.encoded(cells))

    with own_threads(), advancing("Optimising", 2 + _N_REFINED) as advance:
        pool = question.pool(_POOL, rng)
        values = predicted(pool)
        centre, unit = float(values.mean()), root_mean_square(values - values.mean()) or 1.0

        def closeness(cells: Array) -> Array:
            if question.value is None:
                return question.sign * (predicted(cells) - centre) / unit
            return -(
                (np.clip(predicted(cells) - question.value, -1e50 * unit, 1e50 * unit) / unit) ** 2
            )

        def sure_closeness(cells: Array) -> Array:
            mean, deviation = quantity.fitted.mean_and_deviation(NUMPY, quantity.encoded(cells))
            return -(np.abs(mean - question.value) + _DEVIATION_WEIGHT * deviation)[
                :, quantity.position
            ]

        rough = exact = Search(region, closeness, rng)
        if question.value is not None and not quantity.is_probability:
            rough = Search(region, sure_closeness, rng)
        starts = pool[rough.leaders(pool, rough.merits(pool), _N_STARTS)]
        advance(1)
        starts, optima = rough.evolved(starts, _N_GENERATIONS, _N_CHILDREN)[:_N_REFINED], []
        advance(1)
        for start in starts if rough is exact else [*starts, exact.best(pool)[0]]:
            optima.append(exact.refined(start[None]))
            advance(1)
            if rough is not exact and exact.merits(optima[-1])[0] > -1e-10:
                break
        best = exact.checked(exact.best(np.vstack(optima)), pool)
    if question.value is not None and closeness(best)[0] < -(_CLOSE**2):
        warn(
            f"No allowed inputs were found that give {question.value:g}. The nearest prediction "
            f"is {predicted(best)[0]:.6g}.",
            ModelWarning,
        )
    return question.answer(best, "The optimum lies outside the data")

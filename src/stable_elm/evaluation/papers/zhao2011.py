"""The experiments of Zhao et al., "Robust Input Weight Selection for Well-Conditioned Extreme
Learning Machine" (2011).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Array, root_mean_square
from stable_elm._runtime.progress import advancing
from stable_elm._runtime.warnings import ExtrapolationWarning, suppress_warnings
from stable_elm.dynamics.lagged.lags import Lags
from stable_elm.estimators.elm import ELMRegressor
from stable_elm.estimators.well_conditioned import WellConditionedELMRegressor
from stable_elm.evaluation.compare.trials import ResultRow
from stable_elm.evaluation.papers import dc_motor

# Table 2: mean test RMSE with random and with selected weights, by number of units.
_TABLE_2: dict[str, dict[int, tuple[float | None, float]]] = {
    "Breiman, h = 1": {
        5: (1.0518, 1.0201),
        10: (1.4388, 1.3596),
        20: (1.8879, 1.6827),
        30: (4.6081, 3.0146),
    },
    "Breiman, h = 5": {
        5: (1.8851, 1.7529),
        10: (1.5848, 1.5273),
        20: (1.7847, 1.6073),
        30: (5.1687, 3.2329),
    },
    "DC motor (2, 3)": {3: (None, 3.615e-3), 5: (1.598e-3, 1.527e-3)},
    "DC motor (8, 9)": {10: (1.783e-3, 1.708e-3), 15: (2.656e-3, 2.463e-3)},
}
# Figure 2: the condition number with random weights, by number of units.
_CONDITION = {10: 260, 25: 4000}
SIGNAL_TO_NOISE = 0.1
_MOTOR_SAMPLES = 400
Problem = Callable[[np.random.Generator], tuple[Array, Array]]


@dataclass(frozen=True)
class ZhaoResults:
    n_trials: int
    table: list[ResultRow]
    conditions: dict[int, Array]  # per size: (trials, random or selected)
    responses: dict[str, dict[str, Array]]

    def condition_rows(self) -> list[ResultRow]:
        return [
            {
                "units": size,
                "published,_random": _CONDITION[size],
                "random,_median": float(np.median(kappas[:, 0])),
                "random,_mean": float(kappas[:, 0].mean()),
                "selected,_largest": f"{kappas[:, 1].max():.9f}",
            }
            for size, kappas in self.conditions.items()
        ]


def breiman(h: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Eq. 15-17: 60 rows of 30 correlated inputs, with unit noise."""
    index = np.arange(1, 31)
    covariance = 0.7 ** np.abs(index[:, None] - index)
    beta = np.sum(np.maximum(h - np.abs(index - np.array([[10], [20], [30]])), 0) ** 2.0, axis=0)
    beta *= np.sqrt(SIGNAL_TO_NOISE / (beta @ covariance @ beta))
    X = rng.multivariate_normal(np.zeros(30), covariance, 60, method="cholesky")
    return X, X @ beta + rng.standard_normal(60)


def motor(k1: int, k2: int, rng: np.random.Generator, noisy: bool = True) -> tuple[Array, Array]:
    """Eq. 18: k1 past outputs and k2 past inputs, under a square wave."""
    u = dc_motor.square_wave(_MOTOR_SAMPLES)
    y = dc_motor.angular_rate(u)
    y += noisy * y.std() / np.sqrt(SIGNAL_TO_NOISE) * rng.standard_normal(len(y))
    lags = Lags(tuple(range(1, k1 + 1)), tuple(range(1, k2 + 1)))
    return lags.regressors(u[:, None], y[:, None], np.arange(lags.depth, len(y))), y[lags.depth :]


PROBLEMS: dict[str, Problem] = {
    "Breiman, h = 1": partial(breiman, 1),
    "Breiman, h = 5": partial(breiman, 5),
    "DC motor (2, 3)": partial(motor, 2, 3),
    "DC motor (8, 9)": partial(motor, 8, 9),
}


def _both_models(size: int, X: Array, y: Array, rng: np.random.Generator) -> list[Any]:
    seed = int(rng.integers(2**31))
    random = ELMRegressor.from_paper(
        size, activation="linear", input_scaling="unit", random_state=seed
    )
    return [
        random.fit(X, y),
        WellConditionedELMRegressor.from_paper(size, random_state=seed).fit(X, y),
    ]


def _trial(problem: Problem, size: int, rng: np.random.Generator) -> list[list[float]]:
    """Training RMSE, test RMSE and κ, for random and for selected weights."""
    X, y = problem(rng)
    halves = np.array_split(rng.permutation(len(y)), 2)
    return [
        [
            *(root_mean_square(model.predict(X[rows]) - y[rows]) for rows in halves),
            model.condition_number_,
        ]
        for model in _both_models(size, X[halves[0]], y[halves[0]], rng)
    ]


@suppress_warnings(ExtrapolationWarning)
def run(n_trials: int, seed: int) -> ZhaoResults:
    rng, table = np.random.default_rng(seed), []

    def trials(name: str, size: int) -> Array:
        return np.array([_trial(PROBLEMS[name], size, rng) for _ in range(n_trials)])

    cases = [
        (name, size, published)
        for name, printed in _TABLE_2.items()
        for size, published in printed.items()
    ]
    with advancing("Reproducing Zhao et al.", len(cases)) as advance:
        for name, size, published in cases:
            for weights, errors, printed in zip(
                ("random", "selected"), trials(name, size).swapaxes(0, 1), published, strict=True
            ):
                test = errors[:, 1]
                table.append(
                    {
                        "data": name,
                        "units": size,
                        "weights": weights,
                        "training_mean": float(errors[:, 0].mean()),
                    }
                    | {"test_mean": float(test.mean()), "test_median": float(np.median(test))}
                    | {"test_sd": float(test.std(ddof=1)), "published_test_mean": printed}
                )
            advance(1)
    conditions = {size: trials("Breiman, h = 1", size)[:, :, 2] for size in _CONDITION}
    return ZhaoResults(
        n_trials,
        table,
        conditions,
        {"without noise": _response(False, rng), "with noise": _response(True, rng)},
    )


def _response(noisy: bool, rng: np.random.Generator) -> dict[str, Array]:
    """Figure 3: models with 5 units, fitted to half the samples, predict the clean response."""
    X, y = motor(2, 3, rng, noisy)
    clean_X, clean_y = motor(2, 3, rng, noisy=False)
    half = rng.permutation(len(y))[: len(y) // 2]
    random, selected = (model.predict(clean_X) for model in _both_models(5, X[half], y[half], rng))
    return {"true response": clean_y, "random weights": random, "selected weights": selected}

"""Whether a model's one-step errors hold anything that it could have predicted."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.scaling import standardised
from stable_elm.dynamics.records.autocorrelation import lagged_products
from stable_elm.dynamics.records.record import Channels
from stable_elm.dynamics.records.regressions import adds_to, lags_of

LEVEL, FEWEST_TESTED = 0.01, 16
_MOST_LAGS = 20


class ResidualTest(NamedTuple):
    test: str
    output: str
    input: str | None
    p_value: float


def residual_tests(u: Array, y: Array, errors: Array, channels: Channels) -> list[ResidualTest]:
    """Only earlier inputs count, since under feedback the later ones answer the errors."""
    n, tests = len(errors), []
    n_lags = int(np.clip(n // 8, 1, _MOST_LAGS))
    for name, measured, e in zip(channels.output_labels, y.T, errors.T, strict=True):
        products = lagged_products(e - e.mean())
        squares = (products[1 : n_lags + 1] / (products[0] or 1)) ** 2
        ljung_box = n * (n + 2) * np.sum(squares / (n - np.arange(1, n_lags + 1)))
        tests.append(ResidualTest("whiteness", name, None, float(chdtrc(n_lags, ljung_box))))
        for source, column in zip(channels.input_labels, u.T, strict=True):
            p_value = adds_to(e[n_lags:], lags_of(e, n_lags), lags_of(column, n_lags))
            tests.append(ResidualTest("independence", name, source, p_value))
        # A gain that depends on the level makes the error depend on the predicted move.
        levels, move = standardised(np.c_[measured, u][:-1]), (measured - e)[1:] - measured[:-1]
        curved = np.c_[levels**2, levels**3, levels * move[:, None], abs(move), np.sign(move)]
        p_value = adds_to(e[1:], np.c_[levels, move], curved)
        tests.append(ResidualTest("linearity", name, None, p_value))
    return tests


def failed(tests: list[ResidualTest], n_sets: int = 1) -> set[str]:
    """The kinds of test that fail, by Bonferroni's rule over so many sets of them."""
    return {test.test for test in tests if test.p_value < LEVEL / len(tests) / n_sets}

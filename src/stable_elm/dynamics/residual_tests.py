"""Whether a model's one-step errors hold anything that it could have predicted."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.scaling import standardised
from stable_elm.dynamics.records.autocorrelation import lagged_products
from stable_elm.dynamics.records.record import Channels, Record

LEVEL, FEWEST_TESTED = 0.01, 16
_MOST_LAGS, _CONTROLLER_LAGS = 20, 6
_NO_OTHER_CAUSE = 0.02  # the share of an input's moves that the outputs leave unexplained
_FEWEST_FOR_A_CONTROLLER = 10  # samples for each coefficient


class ResidualTest(NamedTuple):
    test: str
    output: str
    input: str | None
    p_value: float


def _lags(signal: Array, n_lags: int, first: int = 1) -> Array:
    """From sample ``n_lags`` on, a column for each of the lags up to that."""
    times = np.arange(n_lags, len(signal))[:, None] - np.arange(first, n_lags + 1)
    return signal[times].reshape(len(times), -1)


def _squares_left(target: Array, *columns: Array) -> tuple[float, int]:
    """After a regression, and its degrees of freedom."""
    X = np.column_stack([np.ones(len(target)), *map(standardised, columns)])
    coef, _, rank, _ = np.linalg.lstsq(X, target, 1e-9)
    return float(np.sum((target - X @ coef) ** 2)), len(target) - int(rank)


def _adds_to(target: Array, known: Array, added: Array) -> float:
    """The F test's p-value."""
    before, free_before = _squares_left(target, known)
    after, free = _squares_left(target, known, added)
    if not free_before > free > 0 or before <= after:
        return 1.0
    ratio = (before - after) / (free_before - free) / max(after / free, 1e-300)
    return float(fdtrc(free_before - free, free, ratio))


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
            p_value = _adds_to(e[n_lags:], _lags(e, n_lags), _lags(column, n_lags))
            tests.append(ResidualTest("independence", name, source, p_value))
        # A gain that depends on the level makes the error depend on the predicted move.
        levels, move = standardised(np.c_[measured, u][:-1]), (measured - e)[1:] - measured[:-1]
        curved = np.c_[levels**2, levels**3, levels * move[:, None], abs(move), np.sign(move)]
        p_value = _adds_to(e[1:], np.c_[levels, move], curved)
        tests.append(ResidualTest("linearity", name, None, p_value))
    return tests


def failed(tests: list[ResidualTest]) -> set[str]:
    """The kinds of test that fail, by Bonferroni's rule."""
    return {test.test for test in tests if test.p_value < LEVEL / len(tests)}


def refuse_pure_feedback(record: Record, channels: Channels) -> None:
    """An integrating controller at one set point moves its input by the outputs' levels alone.

    Any fit would then learn the controller's inverse. A plant's inverse needs only their changes.
    """
    u, y = record.u[-5000:], record.y[-5000:]
    if record.has_gaps or len(y) < _FEWEST_FOR_A_CONTROLLER * (_CONTROLLER_LAGS + 1) * y.shape[1]:
        return
    levels, changes = (
        _lags(y, _CONTROLLER_LAGS, 0),
        _lags(np.diff(y, axis=0), _CONTROLLER_LAGS - 1, 0),
    )
    for name, moves in zip(
        channels.input_labels, np.diff(u, axis=0)[_CONTROLLER_LAGS - 1 :].T, strict=True
    ):
        (total, _), (left, _) = _squares_left(moves), _squares_left(moves, levels)
        # A controller moves whenever the outputs do, so an input that mostly holds is stepped.
        if left >= _NO_OTHER_CAUSE * total or np.mean(moves == 0) > 0.5:
            continue
        # A smooth input is told by its own past, and by the outputs only through that.
        by_past = _squares_left(moves[_CONTROLLER_LAGS:], _lags(moves, _CONTROLLER_LAGS))[0]
        if min(by_past, _squares_left(moves, changes)[0]) > max(4 * left, 1e-6 * total):
            raise ValueError(
                f"{name!r} moves only by feedback from the outputs, so the record shows the "
                "controller and not the plant. Run a test that steps the set point, or that steps "
                "this input with the loop in manual."
            )

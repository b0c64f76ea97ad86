"""How well a dynamic model explains a record."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Array, root_mean_square
from stable_elm._runtime.state import state_of
from stable_elm.dynamics.records.splits import repeated

_MOST_LAGS = 30


@dataclass(frozen=True)
class Run:
    """A free run beside the measured outputs, from the first simulated sample on."""

    time: Array
    u: Array
    measured: Array
    simulated: Array
    lower: Array
    upper: Array
    residuals: Array  # of one-step predictions
    repeated: Array | None = None  # the last season before the run, over and over
    tests: tuple[dict[str, Any], ...] = ()  # of the residuals, if there are enough

    def scores(self, labels: list[str]) -> list[dict[str, Any]]:
        rows = []
        for j, label in enumerate(labels):
            if not (is_known := ~np.isnan(self.residuals[:, j])).any():
                raise ValueError(f"The test has no measured value of {label!r} to score.")
            y, at = self.measured[is_known, j], (is_known, j)
            error = root_mean_square(self.simulated[at] - y)
            spread = root_mean_square(y - y.mean())
            rows.append(
                {
                    "output": label,
                    "fit_percent": 100 * (1 - error / spread) if spread else None,
                    "free_run_rmse": error,
                    "one_step_rmse": root_mean_square(self.residuals[at]),
                    "in_band": float(np.mean((self.lower[at] <= y) & (y <= self.upper[at]))),
                }
            )
            if self.repeated is not None:
                rows[-1]["last_season_rmse"] = root_mean_square(self.repeated[at] - y)
        return rows


def run_against(
    model: Any, u: Array, y: Array, time: Array, n_initial: int, coverage: float
) -> Run:
    if len(y) <= n_initial:
        raise ValueError(
            f"The record has {len(y)} samples, all of which are needed to start the run."
        )
    lower, upper = model.simulate_interval(u, y[:n_initial], coverage)
    signals = (
        model.simulate(u, y[:n_initial]),
        lower,
        upper,
        y - model.predict(u, y).reshape(y.shape),
    )
    simulated, lower, upper, residuals = (s.reshape(y.shape)[n_initial:] for s in signals)
    if not state_of(model).dynamics.reads_outputs:  # it has no history before these
        residuals[: model.n_initial_] = np.nan
    season = getattr(model, "season_", None)
    naive = repeated(y[:n_initial], season, len(simulated)) if season else None
    later, tests = slice(n_initial, None), ()
    with suppress(ValueError):
        tests = tuple(model.check(u, y).to_pylist())
    return Run(time[later], u[later], y[later], simulated, lower, upper, residuals, naive, tests)


def correlations(residuals: Array, other: Array) -> tuple[Array, Array]:
    """Lags k, and the correlation of residuals[t] with other[t - k]."""
    a, b = (np.nan_to_num(signal - np.nanmean(signal)) for signal in (residuals, other))
    lags = np.arange(min(_MOST_LAGS, len(a) - 1) + 1)
    size = np.linalg.norm(a) * np.linalg.norm(b) * np.sqrt(np.mean(~np.isnan(residuals))) or 1.0
    return lags, np.array([a[k:] @ b[: len(b) - k] for k in lags]) / size


def scores_ahead(
    model: Any, u: Array, y: Array, horizon: int, labels: list[str]
) -> list[dict[str, Any]]:
    """Beside those of repeating the last output that is known."""
    start = max(model.n_initial_, 1) + horizon - 1
    if len(y) <= start:
        raise ValueError(f"The test has {len(y)} samples, too few to predict {horizon} ahead.")
    errors = (model.predict(u, y, horizon).reshape(y.shape) - y)[start:]
    changes = y[start:] - y[start - horizon : -horizon]
    return [
        {
            "output": label,
            "rmse": root_mean_square(error),
            "last_value_rmse": root_mean_square(naive),
        }
        for label, error, naive in zip(labels, errors.T, changes.T, strict=True)
    ]

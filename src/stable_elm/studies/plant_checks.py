"""How well a dynamic model explains a record."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Array, root_mean_square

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

    def scores(self, labels: list[str]) -> list[dict[str, Any]]:
        rows = []
        for j, label in enumerate(labels):
            y = self.measured[:, j]
            error, spread = (
                root_mean_square(self.simulated[:, j] - y),
                root_mean_square(y - y.mean()),
            )
            rows.append(
                {
                    "output": label,
                    "fit_percent": 100 * (1 - error / spread) if spread else None,
                    "free_run_rmse": error,
                    "one_step_rmse": root_mean_square(self.residuals[:, j]),
                    "in_band": float(np.mean((self.lower[:, j] <= y) & (y <= self.upper[:, j]))),
                }
            )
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
    return Run(
        time[n_initial:],
        u[n_initial:],
        y[n_initial:],
        *(s.reshape(y.shape)[n_initial:] for s in signals),
    )


def correlations(residuals: Array, other: Array) -> tuple[Array, Array]:
    """Lags k, and the correlation of residuals[t] with other[t - k]."""
    a, b = residuals - residuals.mean(), other - other.mean()
    lags = np.arange(min(_MOST_LAGS, len(a) - 1) + 1)
    size = np.linalg.norm(a) * np.linalg.norm(b) or 1.0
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
        {"output": label, "rmse": root_mean_square(own), "last_value_rmse": root_mean_square(naive)}
        for label, own, naive in zip(labels, errors.T, changes.T, strict=True)
    ]

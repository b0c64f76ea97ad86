"""Uncertainty bands for a simulation, from sampled trajectories."""

import numpy as np

from stable_elm._model.fitted import Fitted
from stable_elm._numerics.arrays import Array
from stable_elm.narx.envelope import Envelope
from stable_elm.narx.lags import Lags

_STEPS_AT_ONCE = 2000


def sampled_deviations(
    fitted: Fitted,
    lags: Lags,
    envelope: Envelope,
    u: Array,
    y: Array,
    n_trajectories: int,
    levels: list[float],
    rng: np.random.Generator,
) -> Array:
    """Quantiles of (trajectory - y), of shape (levels, steps, outputs), for the free run ``y``.

    ``u`` and ``y`` begin with ``lags.depth`` initial samples. Each trajectory gets noise of the
    model's one-step standard deviation at every step, and feeds it back.
    """
    depth = lags.depth
    low, high = (limit[: y.shape[1]] for limit in envelope.limits(envelope.held_within))
    recent = np.repeat(y[None, :depth], n_trajectories, axis=0)

    def continued(recent: Array, times: Array) -> Array:
        deviation = fitted.deviation(lags.regressors(u, y, times))
        noise = deviation[:, None] * rng.standard_normal((len(times), n_trajectories, y.shape[1]))
        runs = np.pad(recent, [(0, 0), (0, len(times)), (0, 0)])
        inputs = np.broadcast_to(u[times[0] - depth : times[-1] + 1], (*runs.shape[:2], u.shape[1]))
        lags.free_run(lambda X, t: np.clip(fitted.mean(X) + noise[t], low, high), inputs, runs)
        return runs

    quantiles = [np.empty((len(levels), 0, y.shape[1]))]
    for start in range(depth, len(y), _STEPS_AT_ONCE):
        times = np.arange(start, min(start + _STEPS_AT_ONCE, len(y)))
        runs = continued(recent, times)
        quantiles.append(
            np.quantile(runs[:, depth:] - y[times], levels, 0, method="normal_unbiased")
        )
        recent = runs[:, len(times) :]
    return np.concatenate(quantiles, axis=1)

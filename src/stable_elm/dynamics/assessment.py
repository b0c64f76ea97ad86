"""A newly fitted plant, with what its records leave unknown of its responses."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.warnings import suppress_warnings
from stable_elm.dynamics.fitted import FittedPlant
from stable_elm.dynamics.records.record import Record
from stable_elm.dynamics.responses import Responses
from stable_elm.dynamics.simulate import followed
from stable_elm.dynamics.transfer.fit.search import disturbance_of
from stable_elm.dynamics.uncertainty import N_SHAPES, Uncertainty

_MOST_RECORDS, _MOST_SAMPLES, _MOST_INPUTS, _FEWEST_ERRORS = 8, 4000, 30, 10


# A curved model's slope at one point errs as its runs do. Beyond this, they show a disturbance.
_MOST_LOCAL_ERROR = 0.07
_PRIOR_GAIN = 20.0  # its deviation, in the output's deviations for one of the input's


def with_uncertainty(plant: FittedPlant, records: list[Record]) -> FittedPlant:
    """Unchanged if the model has no equilibrium, or cannot run free."""
    if not (0 < plant.channels.n_inputs <= _MOST_INPUTS and plant.dynamics.has_equilibrium):
        return plant
    records = sorted(records, key=lambda record: -len(record.y))[:_MOST_RECORDS]
    records = [r.last(_MOST_SAMPLES // len(records)) for r in records if len(r.y) > plant.n_initial]
    try:
        with suppress_warnings(), np.errstate(all="ignore"):
            responses = Responses.of(plant)
            runs = [(r.u, followed(plant, r, None, is_checked=False)[1]) for r in records]
    except ValueError:
        return plant
    is_stable = np.isfinite(responses.time_constants[responses.gains != 0]).all()
    if not is_stable or sum(np.isfinite(e[:, 0]).sum() for _, e in runs) < _FEWEST_ERRORS:
        return plant
    # A pair with no effect is searched for one as slow as the output's others.
    known = np.nan_to_num(responses.time_constants)
    lags = np.where(responses.gains != 0, known, known.max(axis=1, keepdims=True))
    # A lag as slow as 1 / ω of the input's moves may hide behind a mere delay.
    u = np.vstack([record.u for record in records])
    moves = np.sqrt(np.nanmean(np.diff(u, axis=0) ** 2, axis=0))
    lags = np.fmax(lags, np.nanstd(u, axis=0) / np.where(moves > 0, moves, np.inf))
    y, relative = np.vstack([record.y for record in records]), np.zeros(len(lags))
    if not plant.dynamics.is_linear and plant.held_out_error is not None:
        share = plant.held_out_error / np.maximum(np.nanstd(y, axis=0), 1e-300)
        relative = np.minimum(share, _MOST_LOCAL_ERROR)
    shapes = lags, np.nan_to_num(responses.dead_times), 1.0 * responses.integrates
    return replace(plant, uncertainty=_fitted_uncertainty(shapes, runs, y, relative))


def _second_moments(parts: list[tuple[Array, Array, Array]], scales: Array) -> Array:
    """The covariance of the coefficients on the shapes, plus any estimate beyond chance."""
    size = float(np.sqrt(np.mean(np.concatenate([errors for errors, _, _ in parts]) ** 2))) or 1.0
    targets, n = [errors / size for errors, _, _ in parts], len(scales)
    blocks = [shapes * scales / size for _, shapes, _ in parts]
    X = np.hstack([np.vstack(blocks), block_diag(*(1e3 * starts for _, _, starts in parts))])
    rows, cuts = np.c_[X, np.concatenate(targets)], np.cumsum(list(map(len, targets)))[:-1]
    left = rows[:, -1]
    for _ in range(2):  # the noise is fitted again once the bias is out of it
        noise = disturbance_of(np.split(left, cuts))
        whitened = np.vstack([noise.whitened(part) for part in np.split(rows, cuts)])
        # With the prior's rows below, the triangle holds the solution and its precision.
        prior = np.eye(X.shape[1], rows.shape[1])
        root: Any = np.linalg.qr(np.vstack([whitened / noise.deviation, prior]), "r")
        inverse = np.linalg.inv(root[: X.shape[1], :-1])
        coef = inverse @ root[: X.shape[1], -1]
        left = rows[:, -1] - X[:, :n] @ coef[:n]
    covariance = inverse[:n] @ inverse[:n].T
    evidence = coef[:n] @ np.linalg.lstsq(covariance, coef[:n])[0]
    bias = max(1 - n / max(evidence, 1e-12), 0) * np.outer(coef[:n], coef[:n])
    return (covariance + bias) * np.outer(scales, scales)


def _fitted_uncertainty(
    lags: tuple[Array, Array, Array],
    runs: list[tuple[Array, Array]],
    y: Array,
    relative: Array,
) -> Uncertainty:
    """``runs`` hold the inputs and the errors of free runs, which are NaN where unknown."""
    blank, spread = (
        Uncertainty(*lags, (), relative),
        np.nanstd(np.vstack([u for u, _ in runs]), axis=0),
    )
    covariances = []
    for i, size in enumerate(np.nanstd(y, axis=0)):
        # An input that never moved has no scale of its own.
        scales = np.repeat(_PRIOR_GAIN * size / np.where(spread > 0, spread, 1e-3), N_SHAPES)
        parts = [_regression(blank, i, u, errors[:, i]) for u, errors in runs]
        covariances.append(_second_moments([part for part in parts if len(part[0])], scales))
    return Uncertainty(*lags, tuple(covariances), relative)


def _regression(
    known: Uncertainty, output: int, u: Array, errors: Array
) -> tuple[Array, Array, Array]:
    """The errors, the shapes, and what a record's unknown start could add."""
    is_known, ages = (
        ~np.isnan(errors),
        np.arange(len(u))[:, None] / np.maximum(known.time_constants[output], 0.5),
    )
    starts = [np.ones(len(u)), np.exp(-ages), ages * np.exp(-ages), np.exp(-4 * ages)]
    starts += [ages[:, 0] / len(u)] * bool(known.integrates[output].any())
    shapes = known.shapes(output, np.where(np.isnan(u), np.nanmean(u, axis=0), u))
    return errors[is_known], shapes[is_known], np.column_stack(starts)[is_known]

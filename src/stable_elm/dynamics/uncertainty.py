"""What the records leave unknown of a plant's responses, for a model of any kind.

This is a model of the model's error. The errors of a free run are regressed on a few lags of each
input, by generalised least squares under their own ARMA noise. The coefficients' covariance is wide
where the test could not tell, and the coefficients themselves show any bias.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag
from scipy.signal import lfilter

from stable_elm._numerics.arrays import Array
from stable_elm.dynamics.transfer.search import disturbance_of

_N_SHAPES = 4
_PRIOR_GAIN = 20.0  # its deviation, in the output's deviations for one of the input's


def _shapes(u: Array, time_constant: float, dead_time: float, integrates: bool) -> Array:
    """From rest at u[0]: the delayed input, a quick lag, the pair's lag, and that lag twice.

    Each has a gain of 1. Together they span a change of gain, of dead time and of time constant.
    """
    moves = np.concatenate([np.zeros(round(dead_time) + 1), u - u[0]])[: len(u)]
    slow, quick = np.exp(-np.array([1, 4]) / max(time_constant, 0.5))
    lagged = lfilter([1 - slow], [1, -slow], moves)
    others = lfilter([1 - quick], [1, -quick], moves), lfilter([1 - slow], [1, -slow], lagged)
    columns = np.column_stack([moves, lagged, *others])
    return np.cumsum(columns, axis=0) if integrates else columns


@dataclass(frozen=True)
class Uncertainty:
    """The first three are (outputs, inputs), with times in samples."""

    time_constants: Array
    dead_times: Array
    integrates: Array
    covariances: tuple[Array, ...]  # for each output, of the error's coefficients on all the shapes
    relative: Array  # for each output: of a gain, where it varies with the operating point

    @classmethod
    def of(
        cls,
        lags: tuple[Array, Array, Array],
        runs: list[tuple[Array, Array]],
        y: Array,
        relative: Array,
    ) -> Self:
        """``runs`` hold the inputs and the errors of free runs, which are NaN where unknown."""
        blank, spread = cls(*lags, (), relative), np.nanstd(np.vstack([u for u, _ in runs]), axis=0)
        covariances = []
        for i, size in enumerate(np.nanstd(y, axis=0)):
            # An input that never moved has no scale of its own.
            scales = np.repeat(_PRIOR_GAIN * size / np.where(spread > 0, spread, 1e-3), _N_SHAPES)
            parts = [blank._regression(i, u, errors[:, i]) for u, errors in runs]
            covariances.append(_second_moments([part for part in parts if len(part[0])], scales))
        return cls(*lags, tuple(covariances), relative)

    def shapes(self, output: int, u: Array) -> Array:
        lags = zip(
            u.T,
            self.time_constants[output],
            self.dead_times[output],
            self.integrates[output],
            strict=True,
        )
        return np.hstack([_shapes(*lag) for lag in lags])

    def _regression(self, output: int, u: Array, errors: Array) -> tuple[Array, Array, Array]:
        """The errors, the shapes, and what a record's unknown start could add."""
        is_known, ages = (
            ~np.isnan(errors),
            np.arange(len(u))[:, None] / np.maximum(self.time_constants[output], 0.5),
        )
        starts = [np.ones(len(u)), np.exp(-ages), ages * np.exp(-ages), np.exp(-4 * ages)]
        starts += [ages[:, 0] / len(u)] * bool(self.integrates[output].any())
        shapes = self.shapes(output, np.where(np.isnan(u), np.nanmean(u, axis=0), u))
        return errors[is_known], shapes[is_known], np.column_stack(starts)[is_known]

    def of_gains(self, gains: Array) -> Array:
        """Their standard errors."""
        sums = np.repeat(np.eye(gains.shape[1]), _N_SHAPES, axis=1)
        variances = np.array([np.diag(sums @ matrix @ sums.T) for matrix in self.covariances])
        return np.hypot(np.sqrt(np.maximum(variances, 0)), self.relative[:, None] * gains)

    def of_run(self, u: Array, start: int) -> Array:
        """The deviation of each output's change since the sample before ``start``."""
        columns = []
        for output, covariance in enumerate(self.covariances):
            shapes = self.shapes(output, u)
            shapes = shapes[start:] - shapes[max(start - 1, 0)]
            columns.append(np.sum((shapes @ covariance) * shapes, axis=1))
        return np.sqrt(np.maximum(columns, 0)).T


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

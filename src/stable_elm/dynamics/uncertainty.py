"""What the records leave unknown of a plant's responses, for a model of any kind.

This is a model of the model's error. The errors of a free run are regressed on a few lags of each
input, by generalised least squares under their own ARMA noise. The coefficients' covariance is wide
where the test could not tell, and the coefficients themselves show any bias.
"""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from stable_elm._numerics.arrays import Array

N_SHAPES = 4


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

    def shapes(self, output: int, u: Array) -> Array:
        lags = zip(
            u.T,
            self.time_constants[output],
            self.dead_times[output],
            self.integrates[output],
            strict=True,
        )
        return np.hstack([_shapes(*lag) for lag in lags])

    def of_gains(self, gains: Array) -> Array:
        """Their standard errors."""
        sums = np.repeat(np.eye(gains.shape[1]), N_SHAPES, axis=1)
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

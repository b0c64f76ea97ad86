"""What the records leave unknown of a plant's responses, for a model of any kind.

A fit draws each pair's step response from its posterior. Two summaries of how the draws differ from
the model's own response are kept: quantiles of the gain, the time constant and the dead time, for
their intervals; and second moments on four shapes of each input, for the band of any run.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.signal import lfilter
from scipy.special import ndtr, ndtri

from stable_elm._numerics.arrays import Array

N_SHAPES = 4
_SHORT_CHAIN = 1.08  # its draws are worth about 15 independent ones, which understate the tails
_MOST_RESTORED = 10.0  # times a variance
SCORES = np.array([-2.3, -1.96, -1.0, 0.0, 1.0, 1.96, 2.3])  # the quantiles' normal scores


@dataclass(frozen=True)
class Effect:
    """Draws of one output's response to a step of 1 in one input."""

    times: Array
    steps: Array  # (draws, times)
    gains: Array
    is_kept: Array  # whether a draw has the sign that the user stated

    @property
    def rates(self) -> Array:
        """The mean slopes, over a stretch that lies after any usual dead time."""
        first, last = np.searchsorted(self.times, self.times[-1] * np.array([0.1, 0.3]))
        return (self.steps[:, last] - self.steps[:, first]) / max(
            self.times[last] - self.times[first], 1
        )

    def scaled(self, factor: float) -> Self:
        return replace(self, steps=factor * self.steps, gains=factor * self.gains)

    def blurred(self, deviation: float) -> Self:
        """With an unknown gain of this size added."""
        added = deviation * ndtri((np.arange(len(self.gains)) + 0.5) / len(self.gains))
        steps = self.steps + np.outer(added, self.times > 0)
        return replace(
            self, steps=steps, gains=self.gains + added, is_kept=np.ones(len(added), bool)
        )

    def quantiles(self, integrates: bool) -> Array:
        """Of the gain or rate, the time constant and the dead time. Those two need an effect."""
        gains, steps = self.gains, self.steps
        if integrates:
            gains, steps = self.rates, np.diff(steps, prepend=0) / np.diff(self.times, prepend=-1)
        if not (has_effect := self.is_kept & (gains != 0)).any():
            return np.zeros((3, len(SCORES)))
        lags = nearest_lag(steps[has_effect].T / gains[has_effect], self.times)
        levels = ndtr(_SHORT_CHAIN * SCORES)
        return np.array([np.quantile(draws, levels) for draws in (gains[self.is_kept], *lags)])


def nearest_lag(rises: Array, times: Array) -> Array:
    """The time constant and dead time of responses that settle at 1, along their first axis.

    By Smith's two points: a lag τ after a dead time θ passes 28% at θ + τ / 3, and 63% at θ + τ.
    They are interpolated in -log(1 - rise), in which such a lag is straight.
    """
    progress = np.maximum.accumulate(-np.log1p(-np.clip(np.nan_to_num(rises), 0, 1 - 1e-9)))
    passing = []
    for level in (1 / 3, 1):
        after = np.minimum(np.sum(progress < level, axis=0), len(times) - 1)
        before = np.maximum(after - 1, 0)
        low, high = np.take_along_axis(progress, np.array([before, after]), 0)
        share = np.clip((level - low) / np.maximum(high - low, 1e-12), 0, 1)
        passing.append(times[before] + share * (times[after] - times[before]))
    lag = 1.5 * (passing[1] - passing[0])
    return np.array([lag, np.maximum(passing[1] - lag, 0)])


def first_order(u: Array, time_constant: float, dead_time: float, integrates: bool) -> Array:
    """A response of gain 1, from rest at u[0]. A held input takes one sample to act."""
    times, pole = np.arange(len(u)), np.exp(-1 / max(time_constant, 1e-3))
    response = lfilter([1 - pole], [1, -pole], np.interp(times - dead_time - 1, times, u) - u[0])
    return np.cumsum(response) if integrates else response


def _shapes(u: Array, time_constant: float, dead_time: float, integrates: bool) -> Array:
    """The delayed input, the pair's lag, a quick lag, and the pair's lag twice.

    Together they span a change of gain, of dead time and of time constant.
    """
    lag, dead_time = max(time_constant, 0.5), round(dead_time)
    once = first_order(u, lag, dead_time, False)
    columns = [first_order(u, time, dead_time, integrates) for time in (0, lag, lag / 4)]
    return np.column_stack([*columns, first_order(once, lag, -1, integrates)])


def _given(covariance: Array, precision: Array) -> Array:
    return np.linalg.solve(np.eye(len(covariance)) + covariance @ precision, covariance)


def _of_gains(covariance: Array) -> float:
    """Their summed variance. Each shape settles at 1, so a gain is the sum of its coefficients."""
    n = len(covariance) // N_SHAPES
    return float(np.einsum("iaib->", covariance.reshape(n, N_SHAPES, n, N_SHAPES)))


@dataclass(frozen=True)
class Uncertainty:
    """The first three are (outputs, inputs), with times in samples."""

    time_constants: Array
    dead_times: Array
    integrates: Array
    covariances: tuple[Array, ...]  # for each output, of the error's coefficients on all the shapes
    relative: Array  # for each output: of a gain, where it varies with the operating point
    # Quantiles of the gain and of any τ and θ, less the model's: (those, scores, outputs, inputs).
    errors: Array

    @classmethod
    def of(
        cls,
        effects: list[list[Effect]],
        gains: Array,
        time_constants: Array,
        dead_times: Array,
        integrates: Array,
        relative: Array,
    ) -> Self:
        """The arrays are of the model's own responses."""
        own = np.nan_to_num([gains, time_constants, dead_times])
        errors, lags = np.empty((3, len(SCORES), *gains.shape)), own[1:].copy()
        coefficients: list[list[Array]] = [[] for _ in effects]
        for i, j in np.ndindex(gains.shape):
            effect, (gain, lag, delay), adds_up = (
                effects[i][j],
                own[:, i, j],
                bool(integrates[i, j]),
            )
            quantiles = effect.quantiles(adds_up)
            lags[0, i, j] = max(lag, quantiles[1, -3])  # the shapes must reach the slower draws
            errors[:, :, i, j] = quantiles - own[:, i, j, None]
            step, at = np.arange(effect.times[-1] + 2) > 0, effect.times + 1
            offset = np.mean(effect.rates if adds_up else effect.gains) - gain
            misses = effect.steps - effect.steps.mean(axis=0)
            misses += offset * first_order(1.0 * step, lag, delay, adds_up)[at]
            shapes = _shapes(1.0 * step, lags[0, i, j], lags[1, i, j], adds_up)[at]
            weights = np.r_[np.ones(len(at) - 1), np.sqrt(len(at))]  # the end is the gain
            coefficients[i].append(
                np.linalg.lstsq(shapes * weights[:, None], (misses * weights).T, 1e-3)[0]
            )
        rows = list(map(np.vstack, coefficients))
        covariances = tuple(row @ row.T / row.shape[1] for row in rows)
        return cls(lags[0], lags[1], 1.0 * integrates, covariances, relative, errors)

    def within(self, u: Array, errors: Array) -> Self:
        """Conditioned on a run through these inputs erring by no more than about ``errors``.

        Four shapes only approximate a draw. Where two inputs' large errors should cancel, they
        would otherwise widen the band of the very moves that the test made. The gains' own spread
        already allows for the test, so what it loses here is put back where the test cannot see.
        """
        covariances = []
        for i, covariance in enumerate(self.covariances):
            shapes = self._shapes_of(i, u)[len(u) // 4 :]  # the start was not truly from rest
            shapes -= shapes.mean(axis=0)
            precision = shapes.T @ shapes / len(u) / errors[i] ** 2
            lost = _of_gains(covariance) / max(_of_gains(_given(covariance, precision)), 1e-300)
            covariances.append(_given(covariance * np.clip(lost, 1, _MOST_RESTORED), precision))
        return replace(self, covariances=tuple(covariances))

    def _shapes_of(self, i: int, u: Array) -> Array:
        lags = self.time_constants[i], self.dead_times[i], self.integrates[i]
        return np.hstack([_shapes(*pair) for pair in zip(u.T, *lags, strict=True)])

    def interval(self, gains: Array, coverage: float) -> tuple[Array, Array]:
        """How far the gains, time constants and dead times may lie below and above the model's."""
        score = ndtri((1 + coverage) / 2)
        curve = make_interp_spline(SCORES, self.errors, 1, axis=1)
        ends = np.full((2, 3, *gains.shape), np.nan)
        ends[:, : len(self.errors)] = np.maximum([-curve(-score), curve(score)], 0)
        ends[:, 0] = np.hypot(ends[:, 0], score * self.relative[:, None] * gains)
        return ends[0], ends[1]

    def of_run(self, u: Array, start: int) -> Array:
        """The deviation of each output's change since the sample before ``start``."""
        columns = []
        for i, covariance in enumerate(self.covariances):
            shapes = self._shapes_of(i, u)
            shapes = shapes[start:] - shapes[max(start - 1, 0)]
            columns.append(np.sum((shapes @ covariance) * shapes, axis=1))
        return np.sqrt(np.maximum(columns, 0)).T

"""The four linear models of a seasonal forecast, as polynomials in the lag operator B.

Each learns one difference of the series, from that difference's own past and that of the inputs.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.signal import convolve

from stable_elm._numerics.arrays import Array
from stable_elm.dynamics.lagged.features import LagFeatures
from stable_elm.dynamics.lagged.lags import Lags
from stable_elm.dynamics.records.prepare import FEWEST_ROWS

_MOST_SEASONS_AVERAGED, _DEEPEST = 8, 6000


@dataclass(frozen=True)
class Member:
    difference: Array  # its coefficients, from B⁰
    filters: list[Array]  # each makes a feature from the differences
    has_drift: bool

    def features(self, n_inputs: int, n_outputs: int) -> tuple[Lags, LagFeatures]:
        polynomials = [np.convolve(self.difference, polynomial) for polynomial in self.filters]
        depth = max(map(len, polynomials))
        past, baseline = _rows(polynomials, depth)[:, 1:], -_rows([self.difference], depth)[:, 1:]
        driving = _rows([self.difference, np.append(0, self.difference)], depth)
        outputs = np.flatnonzero(np.vstack([past, baseline]).any(axis=0))
        inputs = np.flatnonzero(driving.any(axis=0) & (n_inputs > 0))
        by_output, by_input = np.eye(n_outputs), np.eye(n_inputs)
        features = np.kron(past[:, outputs], by_output)
        if n_inputs:
            features = block_diag(features, np.kron(driving[:, inputs], by_input))
        baseline = np.pad(
            np.kron(baseline[:, outputs], by_output), [(0, 0), (0, len(inputs) * n_inputs)]
        )
        lags = Lags(tuple((outputs + 1).tolist()), tuple(inputs.tolist()))
        return lags, LagFeatures.of(features, baseline)

    def examples(self, u: Array, y: Array, depth: int) -> tuple[Array, Array]:
        """The features and the difference, from sample ``depth`` on, without gathering the lags."""

        def filtered(signal: Array, polynomial: Array) -> Array:
            if not signal.size:
                return signal
            return convolve(signal, polynomial[:, None])[: len(signal)]

        changes, driven = filtered(y, self.difference), filtered(u, self.difference)
        features = [filtered(changes, polynomial) for polynomial in self.filters]
        return np.hstack([*features, driven, np.roll(driven, 1, axis=0)])[depth:], changes[depth:]


def _rows(polynomials: list[Array], length: int) -> Array:
    return np.array(
        [np.pad(polynomial, (0, length - len(polynomial))) for polynomial in polynomials]
    )


def _lag(k: int) -> Array:
    return np.eye(1, k + 1, k)[0]


def _mean_of_past(weights: Array) -> Array:
    return np.append(0, weights / weights.sum())


def members(season: int, n_samples: int) -> list[Member]:
    """Two repeat the last season, and two the mean of several. One of each has a steady growth."""
    n_seasons = max(min(n_samples // season // 2, _MOST_SEASONS_AVERAGED, _DEEPEST // season), 1)
    max_lag, change = n_seasons * season, np.array([1.0, -1.0])
    from_last = np.r_[1, -_lag(season)[1:]]
    from_mean = np.r_[1, -np.tile(_lag(season)[1:], n_seasons) / n_seasons]
    # The latest growth is partly noise, which would compound. So it halves with each season.
    fading = np.convolve(from_last, [1.0, -(0.5 ** (1 / season))])
    # The changes of `from_mean` would carry on all the growth of its seasons. Half is safer.
    damped = np.convolve(from_mean, change) + np.r_[0, 1, -_lag(max_lag)[1:]] / (2 * max_lag)

    ages = np.arange(width := max(season, 4))
    lags = [_lag(k) for k in sorted({1, 2, 3, season, season + 1, 2 * season})]
    quick, slow = _mean_of_past(0.5 ** ages[:6]), _mean_of_past((1 - 2 / width) ** ages)
    ramp = _mean_of_past(width - ages)
    spare = n_samples - max(FEWEST_ROWS, n_samples // 4)

    def member(difference: Array, filters: list[Array], has_drift: bool) -> Member:
        kept = [
            polynomial for polynomial in filters if len(difference) + len(polynomial) - 2 <= spare
        ]
        return Member(difference, kept or [_lag(1)], has_drift)

    return [
        member(from_last, [*lags, slow], True),
        member(fading, [*lags, quick, ramp], False),
        member(from_mean, [_lag(1), quick, slow], True),
        member(damped, [_lag(1), quick, ramp], False),
    ]

"""Intervals from the distribution of one target's held-out scores (conformal prediction).

If a new row's score is exchangeable with n held-out ones, it lies below the ⌈(n + 1) p⌉-th smallest
of them with probability at least p, whatever their distribution. So an interval is

    mean ± that score · the row's predicted deviation

Errors may be skewed, or change their shape with the prediction. `Pooling` says how scores are
shared among rows, and a richer pooling is used only where it lowers the pinball loss.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm._numerics.paired_test import beats
from stable_elm._numerics.sampling import shuffled_positions
from stable_elm._runtime.values import cached_property
from stable_elm._runtime.warnings import CoverageWarning, warn

_FEWEST_FOR_SKEW = 100
_ROWS_PER_KNOT, _MOST_KNOTS = 200, 6
_TRIAL_LEVELS = np.array([0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975])
_N_FOLDS = 3
_FEWEST_TO_DRAW = 19
_FAR = 10.0  # a normal score that no draw reaches


def conformal_quantile(ordered: Array, counts: Array, coverage: Any, fallback: Any) -> Array:
    """The ⌈(n + 1) · coverage⌉-th of n rising scores, for one coverage or several."""
    quantile, is_reached = _ranked(ordered, counts, coverage)
    if not is_reached.all():
        most = float(np.max(coverage))
        warn(
            f"A calibrated {most:.4g} interval needs at least "
            f"{np.ceil(most / (1 - most) - 1e-9):.0f} held-out rows or groups, but there are "
            f"{counts.sum():.0f}. Using the larger of Student's width and the largest residual; "
            "its coverage is not assured unless the errors are normal.",
            CoverageWarning,
        )
    return np.where(is_reached, quantile, np.maximum(quantile, fallback))


def _ranked(ordered: Array, counts: Array, levels: Any) -> tuple[Array, Array]:
    """Those order statistics, and whether each exists. The last score stands in if not."""
    positions = np.searchsorted(np.cumsum(counts), (counts.sum() + 1) * levels - 1e-9)
    padded = np.append(ordered, ordered[counts > 0][-1] if counts.any() else 0.0)
    return padded[positions], np.asarray(positions < len(ordered))


@dataclass(frozen=True)
class Pooling:
    """How scores are pooled: by size alone, with their signs, or also by the prediction."""

    is_symmetric: bool = True
    knots: tuple[float, ...] = (0.0,)  # predictions; the quantiles are linear between them
    step: float = 0.0  # to which held-out predictions are rounded, as they are in a model file

    def shares(self, means: Array) -> Array:
        """(knots, n): each knot's share in each row."""
        rest = hats(NUMPY, means[:, None], np.array(self.knots)[:, None])
        return np.array([np.broadcast_to(quantile, (len(means), 1))[:, 0] for quantile in rest])


def hats(ops: Ops, means: Value, knots: Array) -> list[Value]:
    """For each row of the (k, t) ``knots``, its share. A knot equal to the last one gets none."""
    gaps = np.diff(knots, axis=0)
    slopes = np.divide(1, gaps, out=np.zeros_like(gaps), where=gaps > 0)
    ramps = [ops.clip((means - k) * s, 0.0, 1.0) for k, s in zip(knots, slopes, strict=False)]
    return [before - after for before, after in zip([1.0, *ramps], [*ramps, 0.0], strict=True)]


def left_out_shift(residuals: Array, variance: Array) -> float:
    """How far leaving a row out moves its prediction away from its target, at the most.

    Differences between held-out predictions on this scale give the residual away.
    """
    return float(np.quantile(np.abs(residuals) * np.maximum(1 - 1 / variance, 0), 0.975))


@dataclass(frozen=True)
class ConformalScores:
    """Signed scores in rising order, each with its prediction and its count."""

    scores: Array
    means: Array
    counts: Array

    @classmethod
    def of(cls, scores: Array, means: Array, counts: Array) -> Self:
        order = np.lexsort((means, scores))
        order = order[counts[order] > 0]
        return cls(scores[order], means[order], counts[order])

    @cached_property
    def _sizes(self) -> tuple[Array, Array]:
        order = np.argsort(np.abs(self.scores))
        return np.abs(self.scores[order]), self.counts[order]

    def quantiles(self, shape: Pooling, levels: Array, deviation: float) -> Array:
        """(knots, levels). ``deviation`` is the Gaussian one, for levels beyond the scores."""
        signs, coverages = np.sign(levels - 0.5), np.abs(2 * levels - 1)
        gaussian = deviation * np.abs(special.stdtrit(max(self.counts.sum() - 1, 1), levels))
        by_size = conformal_quantile(*self._sizes, coverages, gaussian)
        if shape.is_symmetric:
            return (signs * by_size)[None]
        table = []
        for counts in self._counts_by_knot(shape):
            upper, has_upper = _ranked(self.scores, counts, levels)
            lower, has_lower = _ranked(self.scores[::-1], counts[::-1], 1 - levels)
            upper = np.where(has_upper, upper, np.maximum(upper, by_size))
            lower = np.where(has_lower, lower, np.minimum(lower, -by_size))
            table.append(np.where(levels < 0.5, lower, upper))
        return np.array(table)

    def at_normal_scores(
        self, shape: Pooling, normal: Array, means: Array, deviation: float
    ) -> Array:
        """The (n, draws) scores whose ranks are those of ``normal``, at n predictions."""
        if self.counts.sum() < _FEWEST_TO_DRAW:
            return deviation * normal
        if shape.is_symmetric:
            scores = np.r_[self.scores, -self.scores]
            order = np.argsort(scores)
            return _interpolated(scores[order], np.tile(self.counts / 2, 2)[order], normal)
        pairs = zip(shape.shares(means), self._counts_by_knot(shape), strict=True)
        terms = (share[:, None] * _interpolated(self.scores, c, normal) for share, c in pairs)
        return sum(terms, np.zeros_like(normal))

    def _counts_by_knot(self, shape: Pooling) -> Array:
        """Scaled to sum to each knot's effective number of scores."""
        shares = shape.shares(self.means)
        scale = (shares @ self.counts) / np.maximum(shares**2 @ self.counts, 1e-300)
        return shares * self.counts * scale[:, None]

    def best_shape(self, least_gap: float) -> Pooling:
        """A richer shape must lower the cross-validated pinball loss by a standard error."""
        best, n = Pooling(), self.counts.sum()
        if n < _FEWEST_FOR_SKEW or not self.scores.any():
            return best
        knots = self._knots(int(min(1 + n // _ROWS_PER_KNOT, _MOST_KNOTS)), least_gap)
        least = self._unseen_losses(best)
        for shape in [Pooling(False)] + [Pooling(False, knots)] * (len(knots) > 1):
            if beats(losses := self._unseen_losses(shape), least, self.counts):
                best, least = shape, losses
        return best

    def _knots(self, n_knots: int, least_gap: float) -> tuple[float, ...]:
        order, levels = np.argsort(self.means), (np.arange(n_knots) + 0.5) / n_knots
        knots: list[float] = []
        for place in _ranked(self.means[order], self.counts[order], levels)[0].tolist():
            knots += [place] * (not knots or place - knots[-1] > least_gap)
        return tuple(knots)

    @cached_property
    def _folds(self) -> Array:
        return shuffled_positions(len(self.scores)) % _N_FOLDS

    def _unseen_losses(self, shape: Pooling) -> Array:
        """Each row's pinball loss, with the tails given as much say as the middle."""
        scores, levels = self.scores / np.abs(self.scores).max(), _TRIAL_LEVELS
        shares, by_size = shape.shares(self.means), np.argsort(np.abs(scores))
        gaps = np.empty((len(scores), len(levels)))
        for fold in range(_N_FOLDS):
            counts, is_out = self.counts * (self._folds != fold), self._folds == fold
            if shape.is_symmetric:
                sizes = _ranked(np.abs(scores[by_size]), counts[by_size], np.abs(2 * levels - 1))
                table = [np.sign(levels - 0.5) * sizes[0]]
            else:
                table = [_ranked(scores, counts * share, levels)[0] for share in shares]
            gaps[is_out] = scores[is_out, None] - shares[:, is_out].T @ np.array(table)
        return (gaps * (levels - (gaps < 0))) @ (levels * (1 - levels)) ** -0.5


def _interpolated(ordered: Array, counts: Array, normal: Array) -> Array:
    """The quantile function on a normal scale. Beyond the scores it goes on at its mean slope."""
    ordered, counts = ordered[counts > 0], counts[counts > 0]
    places = special.ndtri((np.cumsum(counts) + (1 - counts) / 2) / (counts.sum() + 1))
    slope = (ordered[-1] - ordered[0]) / max(places[-1] - places[0], 1.0)
    first, last = ordered[[0, -1]] + slope * ([-_FAR, _FAR] - places[[0, -1]])
    return np.interp(normal, np.r_[-_FAR, places, _FAR], np.r_[first, ordered, last])

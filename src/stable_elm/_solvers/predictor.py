"""A read-out with its calibration: predictions, deviations, intervals and probabilities."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from stable_elm._data.batch import Batch
from stable_elm._numerics.arrays import Array
from stable_elm._numerics.observations import FEWEST_TO_LEAD
from stable_elm._numerics.ops import NUMPY, Ops, Part, Value
from stable_elm._numerics.row_pass import strip_rows
from stable_elm._runtime.values import changed
from stable_elm._solvers.calibration import (
    LINK_OFFSET,
    HeldOut,
    Link,
    conformal_quantile,
    gaussian_quantile,
)
from stable_elm._solvers.read_out import ReadOut

Columns = tuple[int, ...]  # the one-hot columns of one output's classes
_FEWEST_TO_DRAW = 19


@dataclass(frozen=True)
class Predictor(Part):
    """It evaluates to the (n, t) predictions."""

    read_out: ReadOut
    fewest_to_lead: int = FEWEST_TO_LEAD
    link_offset: float = LINK_OFFSET
    links: tuple[tuple[Columns, Link], ...] = ()  # as saved; fitted anew after further learning

    def learn(self, batch: Batch) -> Self:
        return changed(self, read_out=self.read_out.learn(batch), links=())

    def widened(self, n_targets: int) -> Self:
        return replace(self, read_out=self.read_out.widened(n_targets), links=())

    def with_block_size(self, block_size: int) -> Self:
        state = replace(self.read_out.state, block_size=block_size)
        return replace(self, read_out=replace(self.read_out.solved(), state=state))

    def closed(self) -> Self:
        return replace(self, read_out=self.read_out.closed())

    def solved(self, outputs: Iterable[Columns]) -> Self:
        links = tuple((columns, self._fitted_link(columns)) for columns in outputs)
        return replace(self, read_out=self.read_out.solved(), links=links)

    @property
    def held_out(self) -> HeldOut:
        return self.read_out.held_out

    @cached_property
    def _counts(self) -> Array:
        return self.held_out.counts(self.fewest_to_lead)

    @property
    def known_targets(self) -> Array:
        return self.read_out.known_targets

    def evaluate(self, ops: Ops, x: Value) -> Value:
        posterior, local = self.read_out.posterior, self.read_out.local
        mean = ops.by_rows(partial(posterior.evaluate, ops), x, self._strip_rows)
        return mean + local.evaluate(ops, x) if local else mean

    def mean_and_variance(self, ops: Ops, x: Value) -> tuple[Value, Value]:
        """Of the targets as the read-out learns them, with the variance in units of the noise."""
        posterior, local = self.read_out.posterior, self.read_out.local
        both = ops.by_rows(partial(posterior.mean_and_variance, ops), x, 2 * self._strip_rows)
        return local.corrected(ops, x, *both) if local else both

    @cached_property
    def _strip_rows(self) -> int:
        return strip_rows(self.read_out.posterior.width)

    def mean_and_deviation(self, ops: Ops, x: Value) -> tuple[Value, Value]:
        mean, variance = self.mean_and_variance(ops, x)
        return mean, ops.sqrt(variance * self.read_out.posterior.tuning.noise)

    def multipliers(self, coverage: float, calibrate: bool) -> Array:
        """Per target, the half-width of an interval at unit variance."""
        gaussian = gaussian_quantile(coverage) * np.sqrt(self.read_out.posterior.tuning.noise)
        if not calibrate:
            return self._inflated(gaussian)
        pairs = zip(self.held_out.scores.T, gaussian, strict=True)
        found = [conformal_quantile(s, self._counts, coverage, least) for s, least in pairs]
        return self._inflated(np.array(found))

    def interval(self, ops: Ops, x: Value, multipliers: Array) -> tuple[Value, Value]:
        mean, variance = self.mean_and_variance(ops, x)
        half_width = ops.sqrt(variance) * multipliers
        return mean - half_width, mean + half_width

    def drawn(self, X: Array, rng: np.random.Generator) -> Array:
        """A possible target for a new row near each of these, from the held-out errors.

        The rows may be learned ones, so their variance is raised to that of a held-out row.
        """
        held_out, counts = self.held_out, self._counts
        if counts.sum() < _FEWEST_TO_DRAW:
            noise = self.read_out.posterior.tuning.noise
            scores = np.abs(rng.standard_normal((len(X), len(noise)))) * np.sqrt(noise)
        else:  # evenly through the ranks, so that the draws have the scores' own quantiles
            order = np.argsort(held_out.scores.sum(axis=1))
            levels = (rng.permutation(len(X)) + 0.5) / len(X) * counts.sum()
            rows = order[np.searchsorted(np.cumsum(counts[order]), levels)]
            shortfall = held_out.variance[rows, None] / self.mean_and_variance(NUMPY, X)[1]
            scores = held_out.scores[rows] * np.sqrt(np.maximum(shortfall, 1))
        lower, upper = self.interval(NUMPY, X, self._inflated(scores))
        return lower + (upper - lower) * rng.integers(2, size=lower.shape)

    def _inflated(self, scores: Array) -> Array:
        return scores

    def link(self, columns: Columns) -> Link:
        """The map from scores to probabilities for the classes in these columns."""
        return self._fitted_link(columns)

    def _fitted_link(self, columns: Columns) -> Link:
        if columns not in self._known_links:
            scores, truth = self.held_out.means[:, columns], self.held_out.targets[:, columns]
            self._known_links[columns] = Link.fit(scores, truth, self._counts, self.link_offset)
        return self._known_links[columns]

    @cached_property
    def _known_links(self) -> dict[Columns, Link]:
        return dict(self.links)

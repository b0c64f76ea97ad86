"""A learner with its calibration: predictions, deviations, intervals and probabilities."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from stable_elm._core.arrays import Array
from stable_elm._core.row_pass import map_rows, strip_rows
from stable_elm._readouts.batch import Batch
from stable_elm._readouts.calibration import HeldOut, Link, conformal_quantile, gaussian_quantile
from stable_elm._readouts.learner import Learner


@dataclass(frozen=True)
class Head:
    learner: Learner

    def absorb(self, batch: Batch) -> Self:
        return replace(self, learner=self.learner.absorb(batch))

    def widened(self, n_targets: int) -> Self:
        return replace(self, learner=self.learner.widened(n_targets))

    def with_block_size(self, block_size: int) -> Self:
        memory = replace(self.learner.memory, block_size=block_size)
        return replace(self, learner=replace(self.learner.settled(), memory=memory))

    def closed(self) -> Self:
        return replace(self, learner=self.learner.closed())

    def settled(self) -> Self:
        return replace(self, learner=self.learner.settled())

    @property
    def held_out(self) -> HeldOut:
        return self.learner.held_out

    @property
    def known_targets(self) -> Array:
        return self.learner.known_targets

    def mean(self, X: Array) -> Array:
        posterior = self.learner.posterior
        mean = map_rows(posterior.mean, X, strip_rows(posterior.width))
        return mean + self.learner.local.mean(X) if self.learner.local else mean

    def mean_and_spread(self, X: Array) -> tuple[Array, Array]:
        posterior = self.learner.posterior
        both = map_rows(
            lambda part: np.column_stack(posterior.mean_and_spread(part)),
            X,
            2 * strip_rows(posterior.width),
        )
        mean, spread = both[:, :-1], both[:, -1]
        if self.learner.local:
            mean, spread = self.learner.local.corrected(X, mean, spread)
        return mean, spread[:, None]

    def mean_and_deviation(self, X: Array) -> tuple[Array, Array]:
        mean, spread = self.mean_and_spread(X)
        return mean, np.sqrt(spread * self.learner.posterior.tuning.noise)

    def multipliers(self, coverage: float, calibrate: bool) -> Array:
        """Per target, the half-width of an interval at unit spread."""
        gaussian: Array = gaussian_quantile(coverage) * np.sqrt(self.learner.posterior.tuning.noise)
        if not calibrate:
            return gaussian
        counts, pairs = self.held_out.counts, zip(self.held_out.scores.T, gaussian, strict=True)
        return np.array(
            [conformal_quantile(s, counts, coverage, fallback) for s, fallback in pairs]
        )

    def interval(self, X: Array, multipliers: Array) -> tuple[Array, Array]:
        mean, spread = self.mean_and_spread(X)
        half_width = np.sqrt(spread) * multipliers
        return mean - half_width, mean + half_width

    def link(self, columns: tuple[int, ...]) -> Link:
        """The map from scores to probabilities for the classes in these columns."""
        if columns not in self._links:
            held_out, chosen = self.held_out, list(columns)
            self._links[columns] = Link.fit(
                held_out.means[:, chosen], held_out.targets[:, chosen], held_out.counts
            )
        return self._links[columns]

    @cached_property
    def _links(self) -> dict[tuple[int, ...], Link]:
        return {}

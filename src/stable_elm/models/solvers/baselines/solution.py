"""What the baselines' read-outs share: a problem in G = HᵀH and C = HᵀY, and its solution.

Each method finds output weights β, and a root R such that ‖h R‖² is a row's leverage. Those two
make a `LinearPosterior`, so intervals, files and exports are those of any ELM.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.moments import Moments
from stable_elm._numerics.observations import Observations
from stable_elm._runtime.values import cached_property
from stable_elm.models.layers.feature_map import FeatureMap
from stable_elm.models.solvers.evidence import Prior
from stable_elm.models.solvers.linear import LinearPosterior
from stable_elm.models.solvers.posterior import Tuning


@dataclass(frozen=True)
class Problem:
    features: FeatureMap
    moments: Moments
    observations: Observations
    prior: Prior
    dtype: str
    learned: Callable[[], tuple[Rows, Array]]  # some rows, and the weight of one copy of each

    @cached_property
    def solved(self) -> Moments:
        """About the mean if there is an intercept, and otherwise about zero."""
        return (self.moments if self.prior.fit_intercept else self.moments.about_zero()).squared()

    @cached_property
    def units(self) -> Array:
        """The positions of those that vary by more than round-off. The others get no weight."""
        squares = self.solved.matrix.diagonal()
        level = self.moments.weight * self.moments.mean[: self.features.width] ** 2
        return np.flatnonzero(squares > (100 * np.finfo(self.dtype).eps) ** 2 * level)

    @cached_property
    def gram(self) -> Array:
        return self.solved.matrix[np.ix_(self.units, self.units)]

    @cached_property
    def cross(self) -> Array:
        return self.solved.matrix[self.units, self.features.width :]

    def noise(self, kept: Array, coef: Array, freedom: float) -> tuple[Array, float]:
        """Each target's σ², and the weight of one observation. ``kept`` indexes `units`."""
        freedom += self.prior.fit_intercept
        count, weight = self.observations.effective(freedom)
        total = self.solved.target_squares
        if self.prior.noise is not None:
            return np.full(len(total), self.prior.noise), 1.0
        explained = coef * (2 * self.cross[kept] - self.gram[np.ix_(kept, kept)] @ coef)
        residual = np.maximum(total - explained.sum(axis=0), 1e-14 * total + 1e-300)
        return residual / (weight * max(count - freedom, 1.0)), weight

    def posterior(self, kept: Array, coef: Array, root: Array) -> LinearPosterior:
        p, mean = self.features.width, self.solved.mean
        freedom = float(np.sum(root * (self.gram[np.ix_(kept, kept)] @ root)))
        tuning = Tuning(0.0, 0.0, *self.noise(kept, coef, freedom))
        all_coef, all_root = np.zeros((p, len(mean) - p)), np.zeros((p, max(len(kept), 1)))
        all_coef[self.units[kept]] = coef
        all_root[self.units[kept], : len(kept)] = root
        return LinearPosterior(
            tuning,
            self.features,
            mean[:p],
            mean[p:],
            all_coef,
            all_root,
            self.moments.weight,
            self.prior.fit_intercept,
            self.moments,
        )

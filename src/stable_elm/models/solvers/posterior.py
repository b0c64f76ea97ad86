"""What every solved read-out offers: a mean and a variance for any row, and a cheap update.

Every family is y = f(x) + ε with Gaussian f and ε. The mean depends only on the ratio of their
variances, which is the penalty: α σ² in He et al.'s Eq. 8, and σ² in Eq. 16 and 18. So variances
are kept in units of the noise, and several targets share one factorisation, each with a noise of
its own.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import Ops, Part, Value
from stable_elm._runtime.values import cached_property


@dataclass(frozen=True)
class Tuning:
    """The penalty and noise of one factorisation."""

    penalty: float
    jitter: float  # the part of the penalty that was added to survive round-off
    noise: Array  # (t,) variance of one observation
    unit: float  # the weight of one observation; 1 where the user fixed the noise
    is_raised: bool = False  # whether uneven weights called for a larger penalty than the criterion

    @property
    def signal(self) -> Array:
        """(t,) prior variance of a feature's coefficient."""
        return self.noise * self.unit / self.penalty

    def faded(self, factor: float) -> Self:
        if factor == 1:
            return self
        return type(self)(self.penalty * factor, self.jitter, self.noise, self.unit, self.is_raised)


@dataclass(frozen=True)
class Posterior(Part):
    """It evaluates to the (n, t) predictions."""

    tuned: Tuning | Callable[[], Tuning]  # a mean needs none of it, so it may wait

    @cached_property
    def tuning(self) -> Tuning:
        return self.tuned() if callable(self.tuned) else self.tuned

    @property
    @abstractmethod
    def width(self) -> int:
        """Numbers computed per row: features, or training rows."""

    @abstractmethod
    def mean_and_variance(self, ops: Ops, x: Value) -> tuple[Value, Value]:
        """Predictions, and their (n, 1) variance, noise included, in units of ``tuning.noise``."""

    @abstractmethod
    def covariance(self, A: Array, B: Array) -> Array:
        """Of the noise-free function between two sets of rows, in the same units."""

    def learned_root(self, X: Array) -> Array:
        """F, with F Fᵀ the part of the rows' covariance that learning them has acted on."""
        values, vectors = np.linalg.eigh(self.covariance(X, X))
        return vectors * np.sqrt(np.maximum(values, 0))

    @property
    def is_updatable(self) -> bool:
        return True

    def updated(self, news: Any, fade: float) -> Self:
        """With a training state's ``news``, in O(width²) a row, and the penalty held."""
        raise NotImplementedError

"""What every solved read-out offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

from stable_elm._core.arrays import Array, Rows


@dataclass(frozen=True)
class Tuning:
    """The penalty and noise of one factorisation."""

    penalty: float
    jitter: float  # the part of the penalty that was added to survive round-off
    noise: Array  # (t,) variance of one observation
    unit: float  # the weight of one observation; 1 where the user fixed the noise
    is_raised: bool = False  # whether uneven weights called for a larger penalty than the criterion

    def faded(self, factor: float) -> Self:
        return type(self)(self.penalty * factor, self.jitter, self.noise, self.unit, self.is_raised)


@dataclass(frozen=True)
class Posterior(ABC):
    tuning: Tuning

    @property
    @abstractmethod
    def width(self) -> int:
        """Numbers computed per row: features, or training rows."""

    @abstractmethod
    def mean(self, X: Array) -> Array:
        """(n, t) predictions."""

    @abstractmethod
    def mean_and_spread(self, X: Array) -> tuple[Array, Array]:
        """Predictions, and their (n,) variance, noise included, in units of ``tuning.noise``."""

    @property
    def is_updatable(self) -> bool:
        return True

    @abstractmethod
    def updated(self, row: Rows, fade: float) -> Self:
        """With one more row, in O(width²), and the penalty held."""

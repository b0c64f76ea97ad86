"""A kernel k(x, x'): what a family gives a Gaussian process to work on.

A read-out with Gaussian weights is a Gaussian process whose covariance is h(x) Σ h(x')ᵀ (He et al.,
Eq. 25-27). Any other positive semi-definite function of two rows may take its place. The work is
split in two: `embed` is done once for each row, and `evaluate` once for each pair.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm.models.layers.feature_map import FeatureMap, HiddenUnits


class Kernel(ABC):
    """k(x, x'), with k(x, x) near 1. A subclass is a frozen dataclass with a ``layer``."""

    if TYPE_CHECKING:

        @property
        def layer(self) -> HiddenUnits: ...

    @abstractmethod
    def embed(self, ops: Ops, x: Value) -> Value:
        """The work that is done once for each row."""

    @abstractmethod
    def evaluate(self, ops: Ops, embedded: Value, stored: Array) -> Value:
        """k between these rows and the stored ones, both embedded."""

    def stored(self, ops: Ops, rows: Array) -> Value:
        """Rows that the model holds, embedded for a recording."""
        return self.embed(NUMPY, rows)

    def diagonal(self, ops: Ops, embedded: Value) -> Value:
        """k(x, x): a column, or one number for all rows."""
        return 1.0

    @property
    def height(self) -> float:
        """The most that k(x, x) can be."""
        return 1.0

    @property
    def exact_features(self) -> FeatureMap | None:
        """A finite φ with φ·φ' = k, if there is one."""
        return None

    def in_precision(self, dtype: str) -> "Kernel":
        """A quicker twin for learning, if there is one."""
        return self

    def gram(self, embedded: Array) -> Array:
        return self.evaluate(NUMPY, embedded, embedded)

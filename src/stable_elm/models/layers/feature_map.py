"""A feature map φ(x): what a family gives a linear read-out to work on.

A hidden layer is the plainest one, with φ = h. StaELM's exact features and the Nyström features are
others, through which a kernel model runs on the same solver. A map needs only `width` and
`evaluate`. The other methods let it offer a faster way to the same numbers.
"""

from abc import abstractmethod
from typing import TYPE_CHECKING, ClassVar, Protocol

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import Ops, Part, Value
from stable_elm._numerics.products import LogisticUnits


class HiddenUnits(Protocol):
    """Any hidden layer."""

    @property
    def n_units(self) -> int: ...

    @property
    def width(self) -> int: ...

    def __call__(self, X: Array) -> Array: ...


class FeatureMap(Part):
    """φ(x). A subclass is a frozen dataclass with a ``layer``."""

    solver: ClassVar[str] = "linear"

    if TYPE_CHECKING:

        @property
        def layer(self) -> HiddenUnits: ...

    @property
    @abstractmethod
    def width(self) -> int: ...

    def write_shifted(self, X: Array, shift: Array, out: Array) -> None:
        """φ - shift, into the first columns of ``out``, for the pass over rows."""
        np.subtract(self(X), shift, out=out[:, : self.width])

    @property
    def logistic_units(self) -> LogisticUnits | None:
        """If φ is nothing else, the pass over rows can fuse it with its product."""
        return None

    def in_precision(self, dtype: str) -> "FeatureMap":
        """A quicker twin for learning, if there is one."""
        return self

    def before_mixing(self, ops: Ops, x: Value) -> Value:
        """φ short of a last matrix product, which a read-out folds into its coefficients."""
        return self.evaluate(ops, x)

    def with_mixing(self, coef: Array) -> Array:
        return coef

    def with_remainder(self, ops: Ops, x: Value) -> tuple[Value, Value]:
        """φ, and the prior variance that it does not carry."""
        return self.evaluate(ops, x), 0.0

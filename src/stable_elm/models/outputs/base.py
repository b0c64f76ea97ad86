"""The output map of most models, which is the identity, and that of one of AutoELM's targets."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Self

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import Ops, Value
from stable_elm.models.calibration.held_out import HeldOut
from stable_elm.models.layers.warps import TargetWarp

if TYPE_CHECKING:
    from stable_elm.data.targets import Labels


@dataclass(frozen=True)
class Output:
    """The read-out learns the targets as they are. A classifier's softmax is calibration."""

    warp: TargetWarp | None = field(default=None, kw_only=True)  # only `OneTarget` has one

    is_fitted_to_errors: ClassVar[bool] = False

    def learned(self, Y: Array) -> Array:
        """What the read-out learns of the user's targets."""
        return Y

    def smoothed(self, ops: Ops, mean: Value) -> Value:
        """The read-out's mean, improved across the targets."""
        return mean

    def value(self, ops: Ops, z: Value) -> Value:
        """In the user's units, of a learned value such as a quantile."""
        return z

    def mean(self, ops: Ops, z: Value) -> Value:
        """The prediction, from the learned mean."""
        return z

    def fitted(self, held_out: HeldOut, counts: Array, optimism: float) -> "Output":
        """With the numbers that come from held-out errors, unless it has them."""
        return self

    def unfitted(self) -> Self:
        """Without those, since further learning has put them out of date."""
        return self

    def with_classes(self, labels: "Labels") -> Self:
        return self


@dataclass(frozen=True)
class OneTarget(Output):
    """The read-out learns one column, through a warp if that is skewed."""

    column: int

    def learned(self, Y: Array) -> Array:
        own = Y[:, self.column : self.column + 1]
        return self.warp(own.astype(float)) if self.warp else own

    def value(self, ops: Ops, z: Value) -> Value:
        return self.warp.inverse(ops, z) if self.warp else z

    def mean(self, ops: Ops, z: Value) -> Value:
        return self.warp.mean(ops, z) if self.warp else z

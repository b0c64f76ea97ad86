"""What every term offers. A read-out passes its base's answer through its terms, in order."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.fingerprints import fingerprints, row_keys
from stable_elm._numerics.ops import Ops, Value
from stable_elm.data.batch import Batch
from stable_elm.models.calibration.held_out import HeldOut

if TYPE_CHECKING:
    from stable_elm.data.targets import Labels


class Term(ABC):
    """Means are in the units that the read-out learns in, and variances in those of the noise."""

    @abstractmethod
    def mean(self, ops: Ops, x: Value, mean: Value) -> Value:
        """The mean so far, with this term."""

    @abstractmethod
    def mean_and_variance(
        self, ops: Ops, x: Value, mean: Value, variance: Value, noise: Array
    ) -> tuple[Value, Value]:
        """Both so far, with this term."""

    @abstractmethod
    def held_out(self, held_out: HeldOut, X: Array) -> HeldOut:
        """With this term as it would be without each of the rows X."""

    @abstractmethod
    def learn(self, batch: Batch) -> Self: ...

    @abstractmethod
    def with_classes(self, labels: "Labels") -> Self: ...

    def without_rows(self) -> Self:
        """Once the scores of the learned rows are final."""
        return self

    @property
    def offset(self) -> Callable[[Array], Array] | None:
        """What this term takes off the targets before the base learns them, if anything."""
        return None


def keys_of(X: Array, targets: Array) -> Array:
    """By which a term knows a learned row again."""
    return row_keys(fingerprints(X.astype(float), targets.astype(float)))


def looked_up(keys: Array, known: Array) -> tuple[Array, Array]:
    """Which keys are known, and for those their positions among the known."""
    order, is_known = np.argsort(known), np.isin(keys, known)
    return is_known, order[np.searchsorted(known[order], keys[is_known])]

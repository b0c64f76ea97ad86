"""All that a regressor or a classifier has learned."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from stable_elm._core.arrays import Array
from stable_elm._core.scaling import ColumnSummary
from stable_elm._readouts.head import Head
from stable_elm.estimators.novelty import KnownRange
from stable_elm.tables.inputs import Inputs, Settings


@dataclass(frozen=True)
class Fitted:
    inputs: Inputs
    targets: Any  # RealTargets or Labels
    frozen_on: ColumnSummary
    seen: ColumnSummary
    heads: tuple[Head, ...]  # one for all targets, or one for each
    settings: Settings
    remembered: ColumnSummary | None = None  # `seen`, as forgetting has left it
    target_fences: Array | None = None  # later targets between these are no gross errors
    file_columns: tuple[str, ...] | None = None  # of the training file, to read one with no header
    file_styles: tuple[str, ...] = ()  # of its numbers and dates

    @cached_property
    def known_range(self) -> KnownRange:
        return KnownRange(self.inputs, self.seen, self.remembered)

    def known_targets(self, column: int) -> Array:
        if len(self.heads) == 1:
            return self.heads[0].known_targets[:, column]
        return self.heads[column].known_targets[:, 0]

    def closed(self) -> Self:
        return replace(self, heads=tuple(head.closed() for head in self.heads))

    def settled(self) -> Self:
        return replace(self, heads=tuple(head.settled() for head in self.heads))

    def verify(self) -> None:
        """Raise if the parts, as read from a file, disagree on their shapes."""
        width = self.inputs.spans[-1].stop
        if self.mean(self.seen.mean.reshape(1, width)).shape != (1, self.targets.width):
            raise ValueError("the read-out does not match the targets")

    def across_heads(self, function: Callable[[Head], tuple[Array, ...]]) -> tuple[Array, ...]:
        if len(self.heads) == 1:
            return function(self.heads[0])
        return tuple(map(np.hstack, zip(*map(function, self.heads), strict=True)))

    def mean(self, X: Array) -> Array:
        return self.across_heads(lambda head: (head.mean(X),))[0]

    def deviation(self, X: Array) -> Array:
        return self.across_heads(lambda head: head.mean_and_deviation(X))[1]

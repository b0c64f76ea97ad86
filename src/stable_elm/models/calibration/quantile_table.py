"""Quantiles of the scores of all of a predictor's targets, as functions of the prediction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import Ops, Value
from stable_elm.models.calibration.conformal import Pooling, hats


@dataclass(frozen=True)
class QuantileTable:
    knots: Array  # (k, t); a target with fewer repeats its last
    scores: Array  # (levels, k, t)

    @classmethod
    def even(cls, scores: Array, deviations: Array) -> Self:
        """So many of each target's deviation at each level, whatever the prediction."""
        return cls(np.zeros((1, len(deviations))), scores[:, None, None] * deviations)

    @classmethod
    def of(cls, shapes: Sequence[Pooling], tables: Sequence[Array]) -> Self:
        """From each target's (knots, levels) table."""
        positions = np.arange(max(map(len, tables)))
        knots = [np.take(shape.knots, positions, mode="clip") for shape in shapes]
        scores = [table.take(positions, axis=0, mode="clip") for table in tables]
        return cls(np.array(knots).T, np.array(scores).T)

    def at_least(self, half_widths: Array) -> Self:
        """An interval's two ends, moved out as far as these."""
        ends = np.minimum(self.scores[0], -half_widths), np.maximum(self.scores[1], half_widths)
        return replace(self, scores=np.array(ends))

    def evaluate(self, ops: Ops, means: Value) -> list[Value]:
        """For each level."""
        if len(self.knots) == 1:
            return list(self.scores[:, 0])
        shares = hats(ops, means, self.knots)
        terms = (
            [s * quantile for s, quantile in zip(shares, row, strict=True)] for row in self.scores
        )
        return [sum(term[1:], term[0]) for term in terms]

"""Rows in which only some of the targets were measured.

The gaps get stand-ins, so that the rows are surveyed and screened as any others are. Each target's
predictor then learns only the rows without a stand-in for it.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._runtime.values import changed
from stable_elm.data.batch import Batch
from stable_elm.data.folds import GroupedRows
from stable_elm.data.ingest import Chunk
from stable_elm.data.sources import InMemory, Source
from stable_elm.data.targets import RealTargets


@dataclass(frozen=True)
class Unmeasured:
    stand_ins: list[Array]  # by target; each is one float away from any value that is typed

    @classmethod
    def filled(
        cls, source: Source[Chunk], targets: RealTargets, fitted: Any
    ) -> tuple[Source[Chunk], Self | None]:
        """Stand-ins are predictions, or without a model, typical values of the target."""
        if targets.width < 2 or not isinstance(source, InMemory):
            return source, None
        X, y, weights = source.chunk
        Y = targets.encode(y, has_gaps=True).astype(float)
        if not (is_gap := np.isnan(Y)).any():
            return source, None
        guesses = fitted.mean(fitted.inputs.read(X).matrix) if fitted else _typical(Y, targets)
        Y = np.where(is_gap, np.nextafter(guesses, np.inf), Y)
        pairs = zip(Y.T, is_gap.T, strict=True)
        return InMemory((X, Y, weights)), cls([np.setdiff1d(y[at], y[~at]) for y, at in pairs])

    def measured(self, rows: Rows, *targets: int) -> Rows:
        return rows[self.is_measured(rows, *targets)]

    def is_measured(self, rows: Rows, *targets: int) -> Array:
        return ~np.any([np.isin(rows.Y[:, j], self.stand_ins[j]) for j in targets], axis=0)

    def batch_of(self, batch: Batch, target: int, sample_size: int) -> Batch:
        source = batch.source.map(lambda rows: self.measured(rows, target))
        measured = Batch.survey(source, sample_size, batch.forgetting)
        return changed(measured, grouped=batch.grouped and self.groups_of(batch.grouped, target))

    def groups_of(self, grouped: GroupedRows, target: int) -> GroupedRows:
        return changed(grouped, groups=[self.measured(rows, target) for rows in grouped.groups])


def _typical(Y: Array, targets: RealTargets) -> Array:
    """Spread as the measured values are, but never extreme, so that no screen objects."""
    if (is_absent := np.isnan(Y).all(axis=0)).any():
        j = int(np.argmax(is_absent))
        raise ValueError(f"Target {targets.names[j] if targets.names else j!r} has no value.")
    levels = np.random.default_rng(0).uniform(0.1, 0.9, len(Y))
    return np.nanquantile(Y, levels, axis=0, method="nearest")

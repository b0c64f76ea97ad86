"""AutoELM's parameters, with "auto" resolved for the data at hand."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stable_elm._data.batch import Batch
from stable_elm._numerics.arrays import Array
from stable_elm._runtime.memory_limits import require_memory

MOST_DENSE_ROWS = 2500
SAMPLE_ROWS = 50_000


@dataclass(frozen=True)
class AutoSettings:
    is_classes: bool
    n_dense: int
    n_steps: int
    max_rank: int
    local_detail: bool
    drop_outliers: bool
    block_size: int
    scale_groups: Array  # each encoded column has a scale, but a category's levels share one
    is_curve: bool = False

    @classmethod
    def of(
        cls,
        batch: Batch,
        is_classes: bool,
        categories: list[tuple[slice, int]],
        *,
        n_hidden: int | str,
        evidence_steps: int | str,
        max_rank: int,
        local_detail: bool,
        drop_outliers: bool,
        block_size: int,
    ) -> Self:
        if isinstance(n_hidden, str):
            n_hidden = 512 if batch.n_distinct <= MOST_DENSE_ROWS else 256
        if isinstance(evidence_steps, str):
            # One-hot targets tell less about the scales, and more steps over-fit them.
            evidence_steps = 12 if is_classes else 30
        starts_group = np.ones(batch.sample.X.shape[1], dtype=bool)
        for span, n_levels in categories:
            starts_group[span.start + 1 : span.start + n_levels] = False
        # A kernel's rows, its directions and their copies each hold a number per unit.
        n_rows = min(batch.n_distinct, max(MOST_DENSE_ROWS, max_rank)) + len(starts_group)
        require_memory(40 * n_rows * n_hidden, f"A layer of {n_hidden:,} units", "Lower n_hidden.")
        return cls(
            is_classes,
            int(n_hidden),
            int(evidence_steps),
            max_rank,
            bool(local_detail),
            bool(drop_outliers) and not is_classes,
            block_size,
            np.cumsum(starts_group) - 1,
        )

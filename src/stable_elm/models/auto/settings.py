"""AutoELM's parameters, with "auto" resolved for the data at hand."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.memory_limits import require_memory
from stable_elm.data.batch import Batch
from stable_elm.models.auto.tuning import BLOCK_ROWS

if TYPE_CHECKING:
    from stable_elm.data.encoding.encoding import Encoding

MOST_DENSE_ROWS = 2500
_MOST_UNITS = 1600
SAMPLE_ROWS, _MANY_ROWS = 50_000, 6000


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
    penalty_groups: Array  # in the linear model, all the numbers share one
    plain_columns: Array | None  # the encoded ones that the kernel sees; None for all
    token_spans: list[slice]  # of text, and of categories that have no indicators
    numbered: list[tuple[int, int]]  # the column of each category's numbers, and its next number
    block_rows: int  # on which the evidence is computed at once
    log_columns: list[int]  # the encoded ones that are stated to act by their logarithms

    @classmethod
    def of(
        cls,
        batch: Batch,
        is_classes: bool,
        encoding: "Encoding",
        *,
        n_hidden: int | str,
        evidence_steps: int | str,
        max_rank: int | str,
        local_detail: bool,
        drop_outliers: bool,
        block_size: int,
        log_inputs: tuple[str, ...],
    ) -> Self:
        if isinstance(n_hidden, str):
            # With a pair of units for each number, the layer keeps all distances between rows.
            n_numbers = sum(code.kind == "number" for code in encoding.columns)
            usual = 512 if batch.n_distinct <= MOST_DENSE_ROWS else 256
            n_hidden = max(usual, min(2 * n_numbers, _MOST_UNITS))
        if isinstance(evidence_steps, str):
            # One-hot targets tell less about the scales, and more steps over-fit them.
            evidence_steps = 12 if is_classes else 30 if batch.n_distinct <= _MANY_ROWS else 20
        if isinstance(max_rank, str):  # among many rows, local detail makes up for a lower rank
            max_rank = 1000 if is_classes or batch.n_distinct <= _MANY_ROWS else 750
        pairs, is_plain = (
            list(zip(encoding.columns, encoding.spans, strict=True)),
            ~encoding.is_token & (encoding.is_used | ~encoding.is_used.any()),
        )
        starts_group, penalty_groups = np.ones(len(is_plain), bool), np.zeros(len(is_plain), int)
        for code, span in pairs:
            starts_group[span.start + 1 : span.start + code.n_indicators] = False
            penalty_groups[span.start : span.start + code.n_indicators] = penalty_groups.max() + 1
        starts_group = starts_group[is_plain]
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
            penalty_groups[is_plain],
            None if is_plain.all() else np.flatnonzero(is_plain),
            [
                slice(s.stop - c.n_tokens, s.stop)
                for c, s in pairs
                if c.n_tokens and not c.n_indicators
            ],
            [(s.stop - 1, len(c.levels) + 1) for c, s in pairs if c.n_tokens and c.levels],
            BLOCK_ROWS if is_classes or batch.n_distinct <= _MANY_ROWS else 700,
            [span.start for code, span in pairs if code.name in log_inputs],
        )

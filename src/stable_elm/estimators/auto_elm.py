"""AutoELM: StaELM with its input scales learned by evidence."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from stable_elm._checks import check_flag, check_integer
from stable_elm._core.arrays import Array, Rows, read_only
from stable_elm._core.memory_limits import require_memory
from stable_elm._readouts.auto_fit import (
    MOST_DENSE_ROWS,
    AutoSettings,
    continue_auto_head,
    fit_auto_head,
)
from stable_elm._readouts.auto_head import AutoHead
from stable_elm._readouts.batch import Batch
from stable_elm._readouts.head import Head
from stable_elm._readouts.wild_targets import among
from stable_elm.estimators.base import BaseELM
from stable_elm.estimators.gross_errors import Wild, warn_of_dropped, warn_of_kept
from stable_elm.estimators.sensitivity import importances
from stable_elm.estimators.targets import Labels
from stable_elm.estimators.tasks import BayesianRegression, Classification
from stable_elm.tables.encoder import TableEncoder
from stable_elm.tables.encoding import Encoding
from stable_elm.tables.inputs import Inputs

_SAMPLE_ROWS = 50_000
_REFERENCE_ROWS = 300


@dataclass(eq=False, repr=False)
class _AutoELM(BaseELM):
    n_hidden: int | str = "auto"
    _: KW_ONLY
    evidence_steps: int | str = "auto"
    max_rank: int = 1000
    local_detail: bool = True
    drop_outliers: bool = True

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_integer("n_hidden", self.n_hidden, 2, "auto")
        check_integer("evidence_steps", self.evidence_steps, 0, "auto")
        check_integer("max_rank", self.max_rank, 1)
        check_flag("local_detail", self.local_detail)
        check_flag("drop_outliers", self.drop_outliers)

    def _encoder(self) -> TableEncoder:
        return TableEncoder() if self.encoder is None else self.encoder

    def _sample_size(self) -> int:
        return _SAMPLE_ROWS

    def _first_heads(
        self, batch: Batch, inputs: Inputs, wild: Wild, rng: np.random.Generator
    ) -> tuple[Head, ...]:
        assert inputs.encoding is not None
        is_classes = self._target_kind is Labels
        settings = AutoSettings(
            n_dense=(512 if batch.n_distinct <= MOST_DENSE_ROWS else 256)
            if self.n_hidden == "auto"
            else int(self.n_hidden),
            # One-hot targets tell less about the scales, and more steps over-fit them.
            n_steps=(12 if is_classes else 30)
            if self.evidence_steps == "auto"
            else int(self.evidence_steps),
            max_rank=self.max_rank,
            local_detail=bool(self.local_detail),
            block_size=self.block_size,
            input_groups=_scale_groups(inputs.encoding),
            categories=[
                span
                for code, span in zip(inputs.encoding.columns, inputs.spans, strict=True)
                if code.levels
            ],
        )
        # A kernel's rows, its directions and their copies each hold a number per unit.
        n_rows = (
            min(batch.n_distinct, max(MOST_DENSE_ROWS, self.max_rank)) + batch.sample.X.shape[1]
        )
        task = f"A layer of {settings.n_dense:,} units"
        require_memory(40 * n_rows * settings.n_dense, task, "Lower n_hidden.")
        seed = int(rng.integers(2**31))
        if is_classes:
            return (fit_auto_head(batch, None, None, settings, seed)[0],)

        def fit_one(column: int, own: Rows) -> tuple[AutoHead, Rows]:
            return fit_auto_head(batch, column, own if self.drop_outliers else None, settings, seed)

        return self._by_target(fit_one, batch, wild)

    def _next_heads(self, heads: tuple[Any, ...], batch: Batch, wild: Wild) -> tuple[Head, ...]:
        check_flag("drop_outliers", self.drop_outliers)
        if not (wild and self.drop_outliers):
            return super()._next_heads(heads, batch, {})
        return self._by_target(
            lambda column, own: continue_auto_head(heads[column], batch, own), batch, wild
        )

    def _by_target(
        self, learn: Callable[[int, Rows], tuple[AutoHead, Rows]], batch: Batch, wild: Wild
    ) -> tuple[Head, ...]:
        """``learn`` takes a target and its wild rows, and gives the rows that it left out."""
        heads, none = [], batch.sample[:0].with_targets(np.empty((0, 1)))
        for column in range(batch.sample.Y.shape[1]):
            head, dropped = learn(column, own := wild.get(column, none))
            heads.append(head)
            if len(dropped):
                warn_of_dropped(dropped)
            if self.drop_outliers and len(kept := own[~among(own, dropped)]):
                warn_of_kept(kept)
        return tuple(heads)

    @property
    def solver_(self) -> str:
        """ "dense", "low_rank" (inducing rows), or "low_rank+local" (with local detail)."""
        learners = [head.learner for head in self._state.heads]
        return max(learner.memory.solver + "+local" * bool(learner.local) for learner in learners)

    @property
    def feature_importances_(self) -> Array:
        """Each original column's share in the variation of the predictions. They sum to 1."""
        memory: Any = self._head.learner.memory
        X = memory.rows.X if memory.solver == "dense" else memory.features.basis
        rows = np.random.default_rng(0).permutation(len(X))[:_REFERENCE_ROWS]
        return read_only(importances(self._state, X[rows]))


def _scale_groups(encoding: Encoding) -> Array:
    """Each encoded column has its own scale, except that a category's levels share one."""
    starts_group = [
        position == 0 or position >= len(code.levels)
        for code in encoding.columns
        for position in range(code.width)
    ]
    return np.cumsum(starts_group) - 1


class AutoELMRegressor(BayesianRegression, _AutoELM):
    """The default model: a Gaussian process on hidden-output correlations that tunes itself.

    It takes data frames as they come, with text, dates and missing cells. Each target has its
    own input scales, warp and noise. Time is linear in the rows beyond 2,500 of them.

    Parameters
    ----------
    n_hidden : int or "auto", default="auto"
        Dense random units: by default 512, or 256 for large tables. Step units are added.
    evidence_steps : int or "auto", default="auto"
        Steps taken on the evidence. "auto" is 30 for regression and 12 for classes.
    max_rank : int, default=1000
        Inducing rows, used beyond 2,500 rows.
    local_detail : bool, default=True
        Beyond 2,500 rows, also fit exact processes to neighbourhoods of up to 50,000 rows, if
        that lowers the error. False gives a smaller, faster model that can go to ONNX.
    drop_outliers : bool, default=True
        In regression, leave gross errors in the target out of the fit, with a warning. The real
        tail of a skewed target is kept. Rows left out still count when intervals are sized.
    encoder : TableEncoder, optional
        None means a default `TableEncoder`.
    block_size : int, default=8192
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    feature_importances_, solver_, n_hidden_
    """


class AutoELMClassifier(Classification, _AutoELM):
    """`AutoELMRegressor` on one-hot targets, with calibrated probabilities. Same parameters."""

"""A model in the making, and the folds on which all its terms are judged."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.row_pass import map_rows
from stable_elm._numerics.sampling import shuffled_positions
from stable_elm._runtime.values import cached_property
from stable_elm.models.by_group import without_groups
from stable_elm.models.calibration.held_out import HeldOut
from stable_elm.models.read_out import ReadOut
from stable_elm.models.solvers.dense import DensePosterior
from stable_elm.models.solvers.ensemble import Ensemble
from stable_elm.models.solvers.linear import LinearPosterior
from stable_elm.models.solvers.training_state import RowState
from stable_elm.models.terms.base import Term
from stable_elm.models.terms.stack import Stack

_STRIP_ROWS = 256


@dataclass(frozen=True)
class TermFolds:
    """Of the rows in hand. Each is left out with its group, or else by itself."""

    scored: Array  # positions; with groups, `without_groups` chooses them
    single_weights: Array  # of one observation of each row
    groups: Array | None = None  # -1 for a row of a group that is not scored

    def numbers(self, n_folds: int) -> Array:
        """Each row's fold, for a term that must be fitted again without it."""
        own = shuffled_positions(len(self.single_weights))
        if self.groups is not None:
            own = np.where(
                self.groups < 0, own, shuffled_positions(self.groups.max() + 1)[self.groups]
            )
        return own % n_folds


@dataclass(frozen=True)
class Draft:
    read_out: ReadOut  # with its terms so far, but for the stack
    rows: Rows  # with the targets of the base
    folds: TermFolds
    held_out: HeldOut  # of the scored rows, by that read-out
    stack: Stack | None = None
    left: Array | None = None  # each row's error by that read-out, where it was worked out

    @classmethod
    def of(
        cls, read_out: ReadOut, rows: Rows, folds: TermFolds, stack: Stack | None = None
    ) -> Self:
        if not read_out.ensemble:  # so that no copy with further terms solves it again
            read_out = replace(read_out, solution=read_out.posterior)
        base = read_out.base
        if folds.groups is not None:
            held_out, scored = without_groups(base, rows, folds.groups)
            folds = replace(folds, scored=scored)
        elif isinstance(base, LinearPosterior):
            quick, at = base.in_precision(read_out.state.dtype), folds.scored
            held_out = quick.held_out(rows[at], folds.single_weights[at])
        else:
            assert isinstance(base, DensePosterior | Ensemble)
            held_out = base.held_out()
        return cls(read_out, rows, folds, held_out, stack)

    @property
    def X(self) -> Array:
        """Of the scored rows."""
        return self.rows.X[self.folds.scored]

    @property
    def is_dense(self) -> bool:
        return isinstance(self.read_out.state, RowState)

    @cached_property
    def residuals(self) -> Array:
        """Of every row. Few inducing rows cannot follow single ones, so none need be left out."""
        if self.left is not None:
            return self.left
        posterior = self.read_out.posterior
        assert isinstance(posterior, LinearPosterior)
        features, coef = (
            posterior.features.in_precision(self.read_out.state.dtype),
            posterior.mixed_coef,
        )
        means = map_rows(
            lambda X: features.before_mixing(NUMPY, X) @ coef, self.rows.X, _STRIP_ROWS
        )
        return self.rows.Y - means - posterior.intercept

    def with_term(self, term: Term, held_out: HeldOut, left: Array | None = None) -> Self:
        read_out = replace(self.read_out, terms=(*self.read_out.terms, term))
        return replace(self, read_out=read_out, held_out=held_out, left=left)

    @cached_property
    def stacked(self) -> HeldOut:
        """By the whole model."""
        return self.stack.held_out(self.held_out, self.X) if self.stack else self.held_out

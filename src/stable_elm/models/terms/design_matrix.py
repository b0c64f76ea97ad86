"""What the linear model sees of a row: its numbers, its levels, its text and kernel features."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm._numerics.row_pass import map_rows
from stable_elm._numerics.scaling import ColumnSummary, Scaling
from stable_elm.models.kernels.nystrom import InducingFeatures
from stable_elm.models.layers.warps import InputWarp
from stable_elm.models.solvers.glm import Design

_STRIP_ROWS = 512


@dataclass(frozen=True)
class Tokens:
    """Sparse columns from encoded ones that hold numbers of things: a level, or a text's n-grams.

    A text's columns are its TF-IDF: the rarity of each n-gram that it has, scaled to length 1.
    """

    start: int
    stop: int
    vocabulary: Array  # sorted
    rarities: Array

    @classmethod
    def of(cls, X: Array, span: slice) -> Self:
        values, counts = np.unique(X[:, span], return_counts=True)
        is_kept = (values > 0) & (counts >= (2 if span.stop - span.start > 1 else 1))
        return cls(span.start, span.stop, values[is_kept], 1 + np.log(len(X) / counts[is_kept]))

    def __call__(self, X: Array) -> Any:
        cells = X[:, self.start : self.stop]
        at = np.searchsorted(self.vocabulary[:-1], cells)
        rows, _ = np.nonzero(is_known := self.vocabulary[at] == cells)
        values = self.rarities[at := at[is_known]]
        values /= np.sqrt(np.bincount(rows, values**2))[rows]
        return sparse.csr_array((values, (rows, at)), (len(X), len(self.vocabulary)))

    def times(self, ops: Ops, x: Value, table: Array) -> Value:
        """A recording holds no text, so there it has one level."""
        if ops is NUMPY and self.stop - self.start > 1:
            return self(x) @ table
        if ops is NUMPY:  # one level for each row, whose column is 1
            at = np.searchsorted(self.vocabulary[:-1], x[:, self.start])
            return table[at] * (self.vocabulary[at] == x[:, self.start])[:, None]
        if self.stop - self.start > 1:
            return x[:, : self.stop][:, -1:] @ (0 * table[:1])
        return ops.equal(x[:, self.start : self.stop], self.vocabulary) @ table


@dataclass(frozen=True)
class DesignMatrix:
    """The dense columns are [1 | warped inputs | long-tailed ones unwarped | kernel features]."""

    warp: InputWarp
    raw: Scaling | None  # of the columns that the warp bends
    features: InducingFeatures | None
    tokens: tuple[Tokens, ...]
    axes: Array | None = None  # of a wide table's inputs: the principal ones stand in for them

    @classmethod
    def of(cls, warp: InputWarp, X: Array, spans: list[slice], keeps_tails: bool) -> Self:
        raw, bent = None, warp.plain(NUMPY, X)[:, warp.columns]
        if keeps_tails and len(warp.columns):
            raw = ColumnSummary.of(bent, np.ones(len(X))).scaling("standard")
        tokens = (Tokens.of(X, span) for span in spans)
        return cls(warp, raw, None, tuple(each for each in tokens if len(each.vocabulary)))

    def narrowed(self, X: Array, is_number: Array, n_axes: int) -> Self:
        """With the numbers on their leading axes. For rows that span no more, ridge is the same."""
        Z = self._inputs(NUMPY, X)
        is_kept = np.r_[is_number, np.ones(Z.shape[1] - len(is_number), bool)]
        leading = np.linalg.svd(Z[:, is_kept], full_matrices=False)[2][:n_axes]
        axes = np.zeros((Z.shape[1], len(leading)))
        axes[is_kept] = leading.T
        return replace(self, axes=axes)

    def groups(self, of_inputs: Array) -> Array:
        """The columns that share a penalty. ``of_inputs`` numbers those of the inputs from 0."""
        of_inputs = np.r_[
            of_inputs, np.full(len(self.raw.scale) if self.raw else 0, of_inputs.max() + 1)
        ]
        if self.axes is not None:
            of_inputs = np.zeros(self.axes.shape[1], int)
        sizes = [self.features.width if self.features else 0]
        sizes += [len(tokens.vocabulary) for tokens in self.tokens]
        later = np.repeat(of_inputs.max(initial=0) + 2 + np.arange(len(sizes)), sizes)
        return np.r_[0, of_inputs + 1, later]

    def _inputs(self, ops: Ops, x: Value) -> Value:
        parts = [self.warp.evaluate(ops, x)]
        if self.raw:
            bent = ops.columns(self.warp.plain(ops, x), self.warp.columns)
            parts.append(self.raw.evaluate(ops, bent))
        return ops.join(parts) if self.axes is None else ops.join(parts) @ self.axes

    def of_rows(self, X: Array) -> Design:
        dense = [np.ones((len(X), 1)), self._inputs(NUMPY, X)]
        dense += [map_rows(self.features, X, _STRIP_ROWS)] if self.features else []
        blocks = [sparse.csr_array((len(X), 0)), *(tokens(X) for tokens in self.tokens)]
        return Design(np.hstack(dense), sparse.hstack(blocks, format="csr"))

    def times(self, ops: Ops, x: Value, coef: Array) -> Value:
        inputs = self._inputs(ops, x)
        total = inputs @ coef[1 : (stop := 1 + inputs.shape[1])] + coef[0]
        if features := self.features:
            mixed = features.with_mixing(coef[stop : (stop := stop + features.width)])
            total += ops.by_rows(
                lambda rows: features.before_mixing(ops, rows) @ mixed, x, _STRIP_ROWS
            )
        for tokens in self.tokens:
            total += tokens.times(ops, x, coef[stop : (stop := stop + len(tokens.vocabulary))])
        return total

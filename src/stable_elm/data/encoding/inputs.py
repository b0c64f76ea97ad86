"""The inputs that an estimator was fitted on, and the check of later ones against them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Array, read_only
from stable_elm._numerics.ops import Ops, Value
from stable_elm._numerics.projection import Projection
from stable_elm._runtime.checks import listing
from stable_elm._runtime.state import set_state, state_of
from stable_elm._runtime.values import cached_property
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.data.encoding.codes import ColumnCode
from stable_elm.data.encoding.encoding import Encoded, Encoding
from stable_elm.data.encoding.notices import warn_of_novelties
from stable_elm.io.frames import (
    as_frame,
    as_table,
    finite_matrix,
    in_memory,
    only_row,
    select_by_name,
    shape_of,
)
from stable_elm.io.sparse import WIDEST_EXPANDED, checked_csr, is_sparse

_ENCODER_HINT = " For text, dates or missing cells, pass encoder=TableEncoder() or use AutoELM."


@dataclass(frozen=True)
class Inputs:
    owner: str
    n_columns: int
    names: tuple[str, ...] | None
    encoding: Encoding | None = None
    time_unit: str | None = None  # of an array of dates or durations, with no encoding
    projection: Projection | None = None  # in place of an encoding, for wide sparse rows

    def __call__(self, X: Any) -> Encoded:
        """`read`, with a warning of whatever the encoding does not know."""
        encoded = self.read(X)
        if encoded.novelties:
            warn_of_novelties(encoded.novelties)
        return encoded

    def evaluate(self, ops: Ops, cells: Value) -> Value:
        first = self.encoding or self.projection
        return first.evaluate(ops, cells) if first else cells

    def require_cells(self, purpose: str) -> None:
        """For work on rows that are made up of one number for each column."""
        self.require_columns(purpose)
        if texts := [n for n, kind in zip(self.labels, self.kinds, strict=True) if kind == "text"]:
            raise ValueError(
                f"{purpose} cannot take free text, which this model reads in {listing(texts)}. "
                "Fit it again without that column (--drop, in the command)."
            )

    @property
    def is_token(self) -> Array:
        return self.encoding.is_token if self.encoding else np.array(False)

    def require_columns(self, purpose: str) -> None:
        if self.projection:
            raise ValueError(
                f"{purpose} works column by column, and this model has {self.n_columns:,} "
                f"sparse ones. The limit for that is {WIDEST_EXPANDED:,}."
            )

    def read(self, X: Any, has_gaps: bool = False) -> Encoded:
        """A frame's columns are matched by name. With no encoding, NaN needs ``has_gaps``."""
        row = None if self.projection else only_row(X, self.names)
        if row and (encoded := self._row_encoding.read_row(row)):
            return encoded
        X = select_by_name(in_memory(X), self.names)
        if is_sparse(X):
            table = checked_csr(X) if self.projection else checked_csr(X).toarray()
        elif self.encoding:
            table = as_table(X)
        else:
            table = finite_matrix(X, "X", _ENCODER_HINT, self.time_unit, has_gaps)
        if (width := shape_of(table)[1]) != self.n_columns:
            raise ValueError(
                f"X has {width} features, but {self.owner} is expecting {self.n_columns} "
                "features as input."
            )
        if self.has_text_names and as_frame(X) is None:
            warn(
                f"X does not have valid feature names, but {self.owner} was fitted with feature "
                "names. Its columns are taken in the order of feature_names_in_.",
                DataWarning,
            )
        if self.projection:
            return Encoded(table, self.projection(table))
        return self.encoding.read(table) if self.encoding else Encoded(table, table)

    @cached_property
    def _row_encoding(self) -> Encoding:
        return self.encoding or Encoding(tuple(ColumnCode(name, "number") for name in self.labels))

    def codes(self, X: Array) -> tuple[ColumnCode, ...]:
        """How each column is encoded. With no encoding they are numbers, with X's medians."""
        if self.encoding:
            return self.encoding.columns
        pairs = zip(self.labels, np.median(X, axis=0).tolist(), strict=True)
        return tuple(ColumnCode(label, "number", fill=median) for label, median in pairs)

    def decoded(self, X: Array) -> Array:
        """The cells of encoded rows, with a blank as it was filled."""

        def cells(code: ColumnCode, columns: Array) -> Array:
            if code.levels and code.n_tokens:
                return np.maximum(columns[:, -1].round() - 1, 0)
            return columns[:, : len(code.levels)].argmax(1) if code.levels else columns[:, 0]

        if self.encoding is None:
            return X.astype(float)
        pairs = zip(self.encoding.columns, self.spans, strict=True)
        return np.column_stack([cells(code, X[:, span]) for code, span in pairs]).astype(float)

    def with_codes(self, codes: Iterable[ColumnCode]) -> "Inputs":
        return replace(self, encoding=Encoding(tuple(codes)))

    def renamed(self, names: tuple[str, ...] | None) -> "Inputs":
        inputs = replace(self, names=names)
        if self.encoding is None:
            return inputs
        pairs = zip(self.encoding.columns, inputs.labels, strict=True)
        return inputs.with_codes(replace(code, name=name) for code, name in pairs)

    def verify(self) -> None:
        n_read = len(self.projection.weights) - 1 if self.projection else len(self.spans)
        if not len(self.labels) == n_read == self.n_columns:
            raise ValueError("the columns do not match their names")

    @property
    def has_text_names(self) -> bool:
        return self.names is not None and self.names != tuple(map(str, range(self.n_columns)))

    @property
    def labels(self) -> list[str]:
        return list(self.names or (f"x{i}" for i in range(self.n_columns)))

    @property
    def kinds(self) -> list[str]:
        if self.encoding is None:
            return ["number"] * self.n_columns
        return [code.kind for code in self.encoding.columns]

    @property
    def levels(self) -> list[tuple[str, ...]]:
        if self.encoding is None:
            return [()] * self.n_columns
        return [code.levels for code in self.encoding.columns]

    @property
    def spans(self) -> list[slice]:
        if self.projection:
            return [slice(0, self.projection.weights.shape[1])]
        return (
            self.encoding.spans
            if self.encoding
            else [slice(i, i + 1) for i in range(self.n_columns)]
        )

    def columns_of(self, is_chosen: Array) -> list[str]:
        """The labels of the columns that make any of these encoded columns."""
        pairs = zip(["X"] if self.projection else self.labels, self.spans, strict=True)
        return [label for label, span in pairs if is_chosen[span].any()]

    def checked_labels(self, input_features: Any) -> list[str]:
        """The labels, checked against those that scikit-learn passes down a pipeline."""
        if input_features is None:
            return self.labels
        given = list(map(str, input_features))
        if len(given) != self.n_columns or (self.has_text_names and given != self.labels):
            raise ValueError("input_features is not equal to feature_names_in_.")
        return given


@dataclass(frozen=True)
class FittedEncoder:
    inputs: Inputs

    def verify(self) -> None:
        self.inputs.verify()


def _get_names(estimator: Any) -> Array:
    inputs = state_of(estimator).inputs
    if not inputs.has_text_names:
        raise AttributeError("feature_names_in_ exists only after a fit on named columns.")
    return read_only(np.array(inputs.names, dtype=object))


def _set_names(estimator: Any, names: Any) -> None:
    """Rename the inputs, or with None take them by position, as shap's explainers do."""
    state = state_of(estimator)
    n_columns = state.inputs.n_columns
    if names is not None and not len(names) == len(set(map(str, names))) == n_columns:
        raise ValueError(f"feature_names_in_ must be None or {n_columns} distinct names.")
    inputs = state.inputs.renamed(None if names is None else tuple(map(str, names)))
    set_state(estimator, replace(state, inputs=inputs))


# scikit-learn's attributes, for any estimator whose state has `inputs`.
n_features_in = property(lambda estimator: state_of(estimator).inputs.n_columns)
feature_names_in = property(_get_names, _set_names)

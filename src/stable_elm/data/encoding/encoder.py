"""The public table encoder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import check_integer, listing, suggestion
from stable_elm._runtime.estimator import Estimator
from stable_elm.data.encoding.encoding import Encoding
from stable_elm.data.encoding.inputs import FittedEncoder, Inputs, feature_names_in, n_features_in
from stable_elm.io.columns import declared_categories, plain_table, plain_targets
from stable_elm.io.frames import as_table, column_names, in_memory, row_weights


@dataclass(eq=False, repr=False, kw_only=True)
class TableEncoder(TransformerMixin, Estimator):  # type: ignore[misc]
    """Turn a pandas, Polars or Arrow frame, or an array, into finite numbers.

    Numbers and booleans pass through. Text and categorical columns become one indicator per
    level; a level unseen in training is all zeros, with a warning. Dates become seconds since
    1970 in UTC, with a sine and cosine for each of the year, week and day that the training dates
    span. A missing number or date takes the training median, and a column that had missing cells
    in training gets an indicator for them. Numbers with a few stray words stay numbers, and the
    words count as missing. A column of identifiers becomes all zeros, with a warning.

    Use it in a pipeline, or as the ``encoder`` of any estimator here, which keeps
    ``predict_interval`` and ``partial_fit`` within reach.

    Parameters
    ----------
    max_categories : int, default=500
        Most levels kept for one column, by frequency. Rarer ones are all zeros, as are levels
        that occur once in a column where most do. Either gives a `DataWarning`. AutoELM
        keeps every level: a column with more than these goes to its linear part alone.
    use : list of str, optional
        Columns to take as they come: never as identifiers, and their text never as numbers.
    """

    max_categories: int = 500
    use: Sequence[str] | None = None

    n_features_in_ = n_features_in
    feature_names_in_ = feature_names_in

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn each column's kind, levels and median. With y, more identifiers can be told."""
        table = as_table(X)
        plain = plain_table(table)
        targets = None if y is None else plain_targets(in_memory(y), len(plain))
        weights = row_weights(sample_weight, len(plain))
        encoding = self._encoding(plain, targets, weights, declared_categories(table))
        inputs = Inputs(type(self).__name__, plain.num_columns, column_names(table), encoding)
        self._fitted = FittedEncoder(inputs)
        return self

    def _encoding(
        self,
        plain: Any,
        targets: Any,
        weights: Array,
        categories: Sequence[str],
        has_tokens: bool = False,
    ) -> Encoding:
        use = [self.use] if isinstance(self.use, str) else list(self.use or ())
        if unknown := [name for name in use if name not in plain.column_names]:
            hint = suggestion(str(unknown[0]), plain.column_names)
            raise ValueError(f"use names {listing(unknown)}, which X lacks.{hint}")
        check_integer("max_categories", self.max_categories, 1)
        if not weights.any():
            raise ValueError("There are no rows to learn: all sample weights are zero.")
        return Encoding.fit(
            plain, targets, weights, self.max_categories, use, categories, has_tokens
        )

    def transform(self, X: Any) -> Array:
        """Return the encoded rows, of shape (n_rows, len(get_feature_names_out()))."""
        encoded = self._state.inputs(X).matrix
        return encoded if encoded.base is None and encoded is not X else encoded.astype(float)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Names such as ``mass``, ``mass:missing`` and ``island=Dream``."""
        inputs = self._state.inputs
        pairs = zip(inputs.checked_labels(input_features), inputs.encoding.columns, strict=True)
        names = [out for name, code in pairs for out in replace(code, name=name).output_names]
        return np.array(names, dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

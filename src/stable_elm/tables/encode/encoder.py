"""The public table encoder."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import check_integer
from stable_elm._runtime.estimator import Estimator
from stable_elm.tables.encode.columns import plain_table
from stable_elm.tables.encode.encoding import Encoding
from stable_elm.tables.encode.frames import as_table, column_names, row_weights
from stable_elm.tables.encode.inputs import Inputs, feature_names_in, n_features_in


@dataclass(frozen=True)
class FittedEncoder:
    inputs: Inputs

    def verify(self) -> None:
        self.inputs.verify()


@dataclass(eq=False, repr=False, kw_only=True)
class TableEncoder(TransformerMixin, Estimator):  # type: ignore[misc]
    """Turn a pandas, Polars or Arrow frame, or an array, into finite numbers.

    Numbers and booleans pass through. Text and categorical columns become one indicator per
    level; a level unseen in training is all zeros, with a warning. Dates become seconds since
    1970 in UTC, with a sine and cosine for each of the year, week and day that the training dates
    span. A missing number or date takes the training median, and a column that had missing cells
    in training gets an indicator for them.

    Use it in a pipeline, or as the ``encoder`` of any estimator here, which keeps
    ``predict_interval`` and ``partial_fit`` within reach.

    Parameters
    ----------
    max_categories : int, default=500
        Most levels kept for one column, by frequency. Rarer ones are all zeros, as are levels
        that occur once in a column where most do. Either gives a `DataWarning`.
    """

    max_categories: int = 500

    __module__ = "stable_elm"  # which is the path that pickles hold
    n_features_in_ = n_features_in
    feature_names_in_ = feature_names_in

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn each column's kind, levels and median."""
        table = as_table(X)
        plain = plain_table(table)
        encoding = self._encoding(plain, row_weights(sample_weight, len(plain)))
        inputs = Inputs(type(self).__name__, plain.num_columns, column_names(table), encoding)
        self._fitted = FittedEncoder(inputs)
        return self

    def _encoding(self, plain: Any, weights: Array) -> Encoding:
        check_integer("max_categories", self.max_categories, 1)
        if not weights.any():
            raise ValueError("There are no rows to learn: all sample weights are zero.")
        return Encoding.fit(plain, weights, self.max_categories)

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

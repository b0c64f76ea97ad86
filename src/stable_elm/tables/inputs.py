"""The inputs that an estimator was fitted on, and the check of later ones against them."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from stable_elm._checks import listing
from stable_elm._core.arrays import Array, read_only
from stable_elm._warnings import DataWarning, warn
from stable_elm.tables.encoding import Encoded, Encoding
from stable_elm.tables.frames import (
    as_frame,
    as_table,
    finite_matrix,
    in_memory,
    select_by_name,
    shape_of,
)
from stable_elm.tables.notices import warn_of_novelties

Settings = tuple[tuple[str, Any], ...]  # parameters by name, as plain values
_ENCODER_HINT = " For text, dates or missing cells, pass encoder=TableEncoder() or use AutoELM."


@dataclass(frozen=True)
class Inputs:
    owner: str
    n_columns: int
    names: tuple[str, ...] | None
    encoding: Encoding | None = None
    time_unit: str | None = None  # of an array of dates or durations, with no encoding

    def __call__(self, X: Any) -> Array:
        """X as a finite matrix, with a warning of whatever the encoding does not know."""
        encoded = self.read(X)
        if encoded.novelties:
            warn_of_novelties(encoded.novelties)
        return encoded.matrix

    def read(self, X: Any) -> Encoded:
        """A frame's columns are matched by name."""
        X = select_by_name(in_memory(X), self.names)
        table = (
            as_table(X) if self.encoding else finite_matrix(X, "X", _ENCODER_HINT, self.time_unit)
        )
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
        return self.encoding(table) if self.encoding else Encoded(table)

    def renamed(self, names: tuple[str, ...] | None) -> "Inputs":
        inputs = replace(self, names=names)
        if self.encoding is None:
            return inputs
        pairs = zip(self.encoding.columns, inputs.labels, strict=True)
        return replace(inputs, encoding=Encoding(tuple(replace(c, name=n) for c, n in pairs)))

    def verify(self) -> None:
        if not len(self.labels) == len(self.spans) == self.n_columns:
            raise ValueError("the columns do not match their names")

    @property
    def has_text_names(self) -> bool:
        return self.names is not None and self.names != tuple(map(str, range(self.n_columns)))

    @property
    def labels(self) -> list[str]:
        return list(self.names or (f"x{i}" for i in range(self.n_columns)))

    @property
    def spans(self) -> list[slice]:
        return (
            self.encoding.spans
            if self.encoding
            else [slice(i, i + 1) for i in range(self.n_columns)]
        )

    def columns_of(self, is_chosen: Array) -> list[str]:
        """The labels of the columns that make any of these encoded columns."""
        pairs = zip(self.labels, self.spans, strict=True)
        return [label for label, span in pairs if is_chosen[span].any()]


class HasFittedState(BaseEstimator):  # type: ignore[misc]
    """All that fitting learns is one immutable value, so a failed fit changes nothing."""

    _fitted: Any

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    @property
    def _state(self) -> Any:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fitted

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._leave_format_1()

    def _leave_format_1(self) -> None:
        """Bring state that came from a file or a pickle of format 1 up to date."""

    def _settings(self) -> Settings:
        found: list[tuple[str, Any]] = []
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, HasFittedState):
                found += [(f"{field.name}__{name}", own) for name, own in value._settings()]
            found.append((field.name, _plain_value(value)))
        return tuple(found)

    def _refuse_changed_settings(self, fitted_with: Settings, free: tuple[str, ...] = ()) -> None:
        """``free`` names the parameters that may change between batches."""
        if (now := self._settings()) == fitted_with:
            return
        old = dict(fitted_with)
        if changed := [name for name, value in now if name not in free and old.get(name) != value]:
            raise ValueError(
                f"{listing(changed)} changed since the fit, and partial_fit cannot apply that to "
                "the rows already learned. Set it back, or call fit to start afresh."
            )


def _plain_value(value: Any) -> Any:
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None  # as in a model file
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, type | np.dtype):
        return np.dtype(value).name
    if isinstance(value, HasFittedState):
        return type(value).__name__
    return (
        tuple(map(_plain_value, value))
        if np.iterable(value) and not isinstance(value, str)
        else str(value)
    )


class FittedOnInputs(HasFittedState):
    @property
    def _inputs(self) -> Inputs:
        return self._state.inputs

    @property
    def n_features_in_(self) -> int:
        return self._inputs.n_columns

    @property
    def feature_names_in_(self) -> Array:
        if not self._inputs.has_text_names:
            raise AttributeError("feature_names_in_ exists only after a fit on named columns.")
        return read_only(np.array(self._inputs.names, dtype=object))

    @feature_names_in_.setter
    def feature_names_in_(self, names: Any) -> None:
        """Rename the inputs, or with None take them by position, as shap's explainers do."""
        inputs = self._inputs
        if names is not None and not len(names) == len(set(map(str, names))) == inputs.n_columns:
            raise ValueError(
                f"feature_names_in_ must be None or {inputs.n_columns} distinct names."
            )
        self._set_inputs(inputs.renamed(None if names is None else tuple(map(str, names))))

    def _set_inputs(self, inputs: Inputs) -> None:
        self._fitted = replace(self._state, inputs=inputs)

    def _input_names(self, input_features: Any) -> list[str]:
        """The column names, checked against those that scikit-learn passes down a pipeline."""
        labels = self._inputs.labels
        if input_features is None:
            return labels
        given = list(map(str, input_features))
        if len(given) != len(labels) or (self._inputs.has_text_names and given != labels):
            raise ValueError("input_features is not equal to feature_names_in_.")
        return given

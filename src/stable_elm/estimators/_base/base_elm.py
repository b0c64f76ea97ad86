"""What every family answers once it is fitted, for rows in memory or on Dask."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import add
from typing import Any

import numpy as np

from stable_elm._numerics import devices
from stable_elm._numerics.arrays import Array, all_finite, read_only
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.products import strip_rows
from stable_elm._numerics.row_pass import map_rows
from stable_elm._runtime.checks import RowError
from stable_elm._runtime.state import Unfinished
from stable_elm.data.cluster import dask_source, map_lazily
from stable_elm.estimators._base.learner import Learner
from stable_elm.io.frames import column_names, in_memory, is_dask, select_by_name
from stable_elm.io.sparse import in_blocks
from stable_elm.models.fitted import Fitted


@dataclass(eq=False, repr=False, kw_only=True)
class BaseELM(Learner):
    @property
    def _predicting_state(self) -> Fitted:
        """Enough for predictions, with any solve that was put off done on the model's device."""
        held = self._fitted if self.__sklearn_is_fitted__() else self._state
        fitted: Fitted = held.early if type(held) is Unfinished else held
        if getattr(self, "device", None):
            with self._on_device():
                _ = fitted.predictors[0].read_out.posterior
        return fitted

    @property
    def _solved_state(self) -> Fitted:
        return self._predicting_state and self._state

    def _apply(
        self, function: Callable[[Array, Any], tuple[Array, ...]], X: Any, is_joint: bool = False
    ) -> tuple[Any, ...]:
        """``function`` of the checked, encoded X and of its cells; lazily if X is on Dask."""
        fitted, device = self._predicting_state, getattr(self, "device", None)

        def checked(part: Any) -> tuple[Array, ...]:
            cells, encoded, *_ = fitted.inputs(part)
            fitted.known_range.warn_of(encoded)
            with devices.using(device):
                return tuple(map(refuse_overflow, function(encoded, cells)))

        if is_dask(X):  # the example also solves the model before it is sent
            return map_lazily(checked, X, examples=function(fitted.seen.mean[None], None))
        return checked(X) if is_joint else in_blocks(checked, X, bool(fitted.inputs.projection))

    def _scored(self, metric: Callable[..., Any], X: Any, y: Any, sample_weight: Any) -> float:
        """``metric`` of the predictions, with the targets matched by name and by partition."""
        names = self._predicting_state.targets.names

        def beside_truth(chunk: tuple[Any, ...], start: int = 0) -> list[tuple[Any, ...]]:
            rows, truth, weights = map(in_memory, chunk)
            if set(names or ()) <= set(column_names(truth) or ()):
                truth = select_by_name(truth, names, "y")
            return [(truth, self.predict(rows), weights)]

        if not is_dask(X):
            truth, predicted, weights = beside_truth((X, y, sample_weight))[0]
        else:
            parts = dask_source(X, y, sample_weight).fold(beside_truth, add, "Scoring") or []
            truth, predicted, weights = (
                None if pieces[0] is None else np.concatenate(pieces)
                for pieces in zip(*parts, strict=True)
            )
        return float(metric(truth, predicted, sample_weight=weights))

    def hidden_output(self, X: Any) -> Array:
        """Return H, one row per row of X. Direct links, if any, are the last columns."""
        layers = self._layers()

        def hidden(encoded: Array, _: Any) -> tuple[Array]:
            parts = [map_rows(layer, encoded, strip_rows(layer.width)) for layer in layers]
            return (parts[0] if len(parts) == 1 else np.hstack(parts),)

        return self._apply(hidden, X)[0]

    def outside_training(self, X: Any) -> Array:
        """Flag the rows on which the model would be extrapolating.

        A row is flagged if an input lies well outside its training range or where the model has
        forgotten its rows, if a category is new, if a cell is missing where none was, or if the
        model is less sure of it than of 99.5% of the training rows.
        """
        fitted: Fitted = self._state
        outside = fitted.outside()

        def flags(part: Any) -> tuple[Array]:
            encoded = fitted.inputs.read(part)
            return (outside(NUMPY, encoded.matrix)[0][:, 0] | encoded.is_novel,)

        if is_dask(X):
            return map_lazily(flags, X, (np.empty(0, bool),))[0]
        return in_blocks(flags, X, bool(fitted.inputs.projection))[0]

    @property
    def hidden_weights_(self) -> Any:
        """W, of shape (encoded inputs, units). It acts on the scaled inputs."""
        return read_only(self._hidden_weights()[:-1])

    @property
    def hidden_biases_(self) -> Any:
        """b, of shape (units,)."""
        return read_only(self._hidden_weights()[-1])

    def _hidden_weights(self) -> Array:
        if projection := self._state.inputs.projection:
            return projection.weights
        return np.hstack([layer.weights for layer in self._layers()])

    def _layers(self) -> list[Any]:
        return [predictor.read_out.state.layer for predictor in self._state.predictors]

    @property
    def n_hidden_(self) -> int:
        """Number of hidden units in use."""
        return sum(layer.n_units for layer in self._layers())

    @property
    def n_samples_seen_(self) -> int:
        """Rows learned, over ``fit`` and later calls of ``partial_fit``."""
        return int(self._predicting_state.seen.n_rows)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = self._encoder() is not None
        tags.target_tags.multi_output = tags.input_tags.sparse = True
        return tags


def refuse_overflow(result: Array) -> Array:
    if result.dtype.kind == "f" and not all_finite(result):
        row = np.argwhere(~np.isfinite(result))[0, 0]
        raise RowError("Row ", int(row), " of X is so extreme that its prediction overflows.")
    return result

"""What a fitted model has learned of each input: its importance and its response curve."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.base import is_classifier

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import suggestion
from stable_elm._runtime.state import state_of
from stable_elm._runtime.warnings import ExtrapolationWarning, suppress_warnings
from stable_elm.estimators._base.base_elm import BaseELM
from stable_elm.io.columns import plain_table
from stable_elm.io.frames import as_table, in_memory, select_by_name, shape_of, take_rows

_ROWS, _ROWS_FOR_A_GRID = 200, 5000
_GRID_POINTS = 25
_MOST_LEVELS = 10
_MOST_CURVES = 6


@dataclass(frozen=True)
class Response:
    column: str
    grid: Array  # numbers, dates or level names
    curves: dict[str, Array]
    quantity: str


def has_columns(model: Any) -> bool:
    """Whether the model is one of ours, and can be asked about each input."""
    return isinstance(model, BaseELM) and not state_of(model).inputs.projection


def _some_rows(model: BaseELM, X: Any, n: int = _ROWS) -> Any:
    table = as_table(select_by_name(in_memory(X), state_of(model).inputs.names))
    return take_rows(table, np.random.default_rng(0).permutation(shape_of(table)[0])[:n])


def column_importances(model: BaseELM, X: Any) -> dict[str, float]:
    """Shares by column, largest first."""
    fitted = state_of(model)
    shares = fitted.importances_on(fitted.inputs.read(_some_rows(model, X)).matrix)
    pairs = zip(fitted.inputs.labels, shares.tolist(), strict=True)
    return dict(sorted(pairs, key=lambda pair: -pair[1]))


@suppress_warnings(ExtrapolationWarning)
def response(model: Any, X: Any, column: str, target: int = 0) -> Response:
    """The mean prediction as one column is set to each of its values in turn, in all rows."""
    labels = state_of(model).inputs.labels
    if column not in labels:
        raise ValueError(f"The model has no input {column!r}.{suggestion(column, labels)}")
    table = plain_table(_some_rows(model, X, _ROWS_FOR_A_GRID)).rename_columns(labels)
    grid, table = _grid(table[column].combine_chunks()), table[:_ROWS]
    repeated = table.take(np.tile(np.arange(len(table)), len(grid)))
    varied = repeated.set_column(
        labels.index(column), column, grid.take(np.repeat(np.arange(len(grid)), len(table)))
    )
    points = grid.to_numpy(zero_copy_only=False)
    name = (state_of(model).targets.names or ["y"] * (target + 1))[target]
    if not is_classifier(model):
        means = model.predict(varied).reshape(len(grid), len(table), -1).mean(axis=1)
        return Response(column, points, {name: means[:, target]}, name)
    chances, classes = model.predict_proba(varied), model.classes_
    if isinstance(chances, list):
        chances, classes = chances[target], classes[target]
    means = chances.reshape(len(grid), len(table), -1).mean(axis=1)
    shown = np.sort(np.argsort(-np.ptp(means, axis=0))[:_MOST_CURVES])
    return Response(column, points, {str(classes[j]): means[:, j] for j in shown}, "probability")


def _grid(values: pa.Array) -> pa.Array:
    present = values.filter(pc.invert(values.is_null(nan_is_null=True)))
    if len(present) == 0:
        return values[:1]
    if pa.types.is_string(values.type):
        counts = present.value_counts().sort("descending", by="counts")
        return counts.field("values")[:_MOST_LEVELS].sort()
    # A column that is mostly 0 has few quantiles of its own, but its distinct values have many.
    levels = np.linspace(0.02, 0.98, _GRID_POINTS)
    ends, spread = _quantiles(present, levels[[0, -1]]), _quantiles(present.unique(), levels)
    return pa.concat_arrays([ends, spread]).unique().sort()


def _quantiles(values: pa.Array, levels: Array) -> pa.Array:
    return values.sort().take((levels * (len(values) - 1)).round().astype(int))

"""What a fitted model has learned of each input: its importance and its response curve."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.base import is_classifier

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.scaling import standardised
from stable_elm._runtime.checks import suggestion
from stable_elm._runtime.state import state_of
from stable_elm._runtime.warnings import ExtrapolationWarning, suppress_warnings
from stable_elm.estimators._base.base_elm import BaseELM
from stable_elm.io.columns import plain_table
from stable_elm.io.frames import as_table, in_memory, select_by_name, shape_of, take_rows

_ROWS, _ROWS_FOR_A_GRID = 200, 5000
_GRID_POINTS = 25
_MOST_LEVELS = 10
_MOST_CURVES, _MOST_SPECTRA = 6, 20
_NUMBERED = re.compile(r"(.*?)(\d+(?:[.,]\d+)?)(\D*|\s*cm\W*1\)?)")
_FEWEST_CHANNELS = 20  # fewer fit in a chart of bars
_NEIGHBOURS_CORRELATE = 0.7  # numbered questions or features have no such order


@dataclass(frozen=True)
class Response:
    column: str
    grid: Array  # numbers, dates or level names
    curves: dict[str, Array]
    quantity: str


@dataclass(frozen=True)
class Spectrum:
    """Inputs that sample one curve, such as absorbances at successive wavelengths."""

    columns: list[str]
    positions: Array  # the number in each one's name
    rows: Array  # a few


def has_columns(model: Any) -> bool:
    """Whether the model is one of ours, and can be asked about each input."""
    return isinstance(model, BaseELM) and not state_of(model).inputs.projection


def _some_rows(model: BaseELM, X: Any, n: int = _ROWS) -> Any:
    table = as_table(select_by_name(in_memory(X), state_of(model).inputs.names))
    return take_rows(table, np.random.default_rng(0).permutation(shape_of(table)[0])[:n])


def column_importances(model: BaseELM, X: Any, whole: Spectrum | None = None) -> dict[str, float]:
    """Shares by column, largest first. The columns of a ``whole`` spectrum count as one."""
    fitted = state_of(model)
    spans: dict[str, Any] = dict(zip(fitted.inputs.labels, fitted.inputs.spans, strict=True))
    if whole:
        together = np.r_[tuple(spans.pop(name) for name in whole.columns)]
        spans[f"{whole.columns[0]} to {whole.columns[-1]}"] = together
    encoded = fitted.inputs.read(_some_rows(model, X)).matrix
    pairs = zip(spans, fitted.importances_on(encoded, list(spans.values())).tolist(), strict=True)
    return dict(sorted(pairs, key=lambda pair: -pair[1]))


def spectrum_in(model: BaseELM, X: Any) -> Spectrum | None:
    """Many columns whose names differ only in a number, and whose neighbours move together."""
    table = plain_table(_some_rows(model, X)).rename_columns(state_of(model).inputs.labels)
    families: dict[tuple[str, str], list[tuple[float, str]]] = {}
    for column in table.schema:
        if column.type == pa.float64() and (match := _NUMBERED.fullmatch(column.name)):
            position = float(match[2].replace(",", "."))
            families.setdefault((match[1], match[3]), []).append((position, column.name))
    family = max(families.values(), key=len, default=[])
    if len(family) < _FEWEST_CHANNELS:
        return None
    positions, columns = zip(*sorted(family), strict=True)
    rows = np.column_stack([table[name].to_numpy() for name in columns])
    scores = standardised(np.nan_to_num(rows, nan=np.nanmean(rows), posinf=0, neginf=0))
    if np.median(np.mean(scores[:, 1:] * scores[:, :-1], axis=0)) < _NEIGHBOURS_CORRELATE:
        return None
    return Spectrum(list(columns), np.array(positions), rows[:_MOST_SPECTRA])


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
    if len(classes) == 2:  # one curve says all, and that of a rare class needs its own scale
        j = int(np.argmin(means.mean(axis=0)))
        return Response(column, points, {str(classes[j]): means[:, j]}, f"chance of {classes[j]}")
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

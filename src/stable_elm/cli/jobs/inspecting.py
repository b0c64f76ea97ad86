"""What a model holds, as plain values that JSON can carry."""

import math
from typing import Any

import numpy as np

from stable_elm._runtime.state import state_of
from stable_elm.dynamics.plant import Plant
from stable_elm.estimators._base.pipelines import single_estimator
from stable_elm.models.fitted import Fitted
from stable_elm.models.offset import usual_offset

_ATTRIBUTES = (
    "classes_",
    "n_samples_seen_",
    "n_hidden_",
    "depth_",
    "gamma_",
    "solver_",
    "condition_number_",
    "alpha_",
    "noise_variance_",
    "error_bound_",
    "jitter_",
    "output_lags_",
    "input_lags_",
    "n_states_",
    "season_",
    "is_linear_",
    "summary_",
)


def describe(model: Any) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Facts by name, and a row for each input of a table model."""
    is_plant = isinstance(model, Plant)
    model = model if is_plant else single_estimator(model, "This command")
    state, facts = state_of(model), dict[str, Any](model=type(model).__name__)
    if is_plant:
        facts |= {"inputs": state.channels.input_labels, "outputs": state.channels.output_labels}
    else:
        facts["targets"] = list(state.targets.names or ())
    values = {name[:-1]: getattr(model, name, None) for name in _ATTRIBUTES}
    values["offset"] = state.offset if is_plant else usual_offset(state)
    facts |= {name: _plain(value) for name, value in values.items() if value is not None}
    facts["parameters"] = {name: _plain(value) for name, value in model.get_params(False).items()}
    return facts, [] if is_plant or state.inputs.projection else _inputs(model, state)


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    is_finite = isinstance(value, float) and math.isfinite(value)
    return value if value is None or is_finite or isinstance(value, str | int) else str(value)


def _inputs(model: Any, fitted: Fitted) -> list[dict[str, Any]]:
    inputs, seen = fitted.inputs, fitted.seen
    shares, rows = getattr(model, "feature_importances_", [None] * inputs.n_columns), []
    columns = zip(inputs.labels, inputs.kinds, inputs.levels, inputs.spans, shares, strict=True)
    for name, kind, levels, span, share in columns:
        row: dict[str, Any] = {"input": name, "kind": kind}
        for end, value in (("low", seen.low[span.start]), ("high", seen.high[span.start])):
            if kind in ("number", "date"):
                row[end] = float(value) if kind == "number" else str(np.datetime64(int(value), "s"))
        rows.append(row | {"levels": len(levels) or None, "importance": _plain(share)})
    return rows

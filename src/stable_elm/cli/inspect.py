"""``stable-elm inspect``."""

import json
import math
from pathlib import Path
from typing import Any

import click

import stable_elm
from stable_elm._runtime.text import cell, text_table
from stable_elm.cli import options
from stable_elm.cli.console import show

_ATTRIBUTES = (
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
)


@click.command("inspect")
@options.model_argument
@options.as_json
def command(model_file: Path, as_json: bool) -> None:
    """Show what a model file holds."""
    from stable_elm._runtime.state import state_of
    from stable_elm.export.pipelines import single_estimator

    model = stable_elm.load(model_file)
    is_dynamic = hasattr(model, "simulate")
    model = model if is_dynamic else single_estimator(model, "This command")
    state = state_of(model)
    facts: dict[str, Any] = {"model": type(model).__name__}
    facts |= _channels(state.channels) if is_dynamic else _targets(model, state.targets)
    facts |= {
        name[:-1]: _plain(getattr(model, name))
        for name in _ATTRIBUTES
        if getattr(model, name, None) is not None
    }
    if is_dynamic:
        facts["summary"] = model.summary_
    if state.level:
        facts["offset"] = _plain(state.level.offset)
    facts["parameters"] = {
        name: _plain(value) for name, value in model.get_params(deep=False).items()
    }
    inputs = (
        [] if is_dynamic or state.inputs.projection else _inputs(model, state.inputs, state.seen)
    )
    if as_json:
        show(json.dumps({"inputs": inputs} | facts))
        return
    facts["parameters"] = [f"{name}={value}" for name, value in facts["parameters"].items()]
    for name, value in facts.items():
        shown = ", ".join(
            cell("", item) for item in (value if isinstance(value, list) else [value])
        )
        show(f"{name.replace('_', ' '):18}{shown}")
    if inputs:
        show("\n" + text_table(inputs))


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    is_plain = (
        value is None
        or isinstance(value, str | int)
        or (isinstance(value, float) and math.isfinite(value))
    )
    return value if is_plain else str(value)


def _channels(channels: Any) -> dict[str, Any]:
    return {"inputs": channels.input_labels, "outputs": channels.output_labels}


def _targets(model: Any, targets: Any) -> dict[str, Any]:
    facts = {"targets": list(targets.names or ())}
    return facts | ({"classes": _plain(model.classes_)} if hasattr(model, "classes_") else {})


def _inputs(model: Any, inputs: Any, seen: Any) -> list[dict[str, Any]]:
    import numpy as np

    shares, rows = getattr(model, "feature_importances_", [None] * inputs.n_columns), []
    columns = zip(inputs.labels, inputs.kinds, inputs.levels, inputs.spans, shares, strict=True)
    for name, kind, levels, span, share in columns:
        row = {"input": name, "kind": kind}
        for end, value in (("low", seen.low[span.start]), ("high", seen.high[span.start])):
            if kind in ("number", "date"):
                row[end] = float(value) if kind == "number" else str(np.datetime64(int(value), "s"))
        rows.append(row | {"levels": len(levels) or None, "importance": _plain(share)})
    return rows

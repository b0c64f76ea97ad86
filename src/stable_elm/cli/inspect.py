"""``stable-elm inspect``."""

import json
import math
from pathlib import Path
from typing import Any

import click

import stable_elm
from stable_elm._text import cell, text_table
from stable_elm.cli import options
from stable_elm.cli.console import show

_ATTRIBUTES = (
    "n_samples_seen_",
    "n_hidden_",
    "solver_",
    "condition_number_",
    "alpha_",
    "noise_variance_",
    "error_bound_",
    "jitter_",
    "output_lags_",
    "input_lags_",
    "is_linear_",
)


@click.command("inspect")
@options.model_argument
@options.as_json
def command(model_file: Path, as_json: bool) -> None:
    """Show what a model file holds."""
    from stable_elm.cli.matching import load_table_model

    model = stable_elm.load(model_file)
    is_dynamic = hasattr(model, "simulate")
    model = model if is_dynamic else load_table_model(model_file)
    facts: dict[str, Any] = {"model": type(model).__name__} | (
        _channels if is_dynamic else _targets
    )(model)
    facts |= {
        name[:-1]: _plain(getattr(model, name)) for name in _ATTRIBUTES if hasattr(model, name)
    }
    facts["parameters"] = {
        name: _plain(value) for name, value in model.get_params(deep=False).items()
    }
    inputs = [] if is_dynamic else _inputs(model)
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


def _channels(model: Any) -> dict[str, Any]:
    channels = model._state.channels
    return {"inputs": channels.input_labels, "outputs": channels.output_labels}


def _targets(model: Any) -> dict[str, Any]:
    facts = {"targets": list(model._state.targets.names or ())}
    return facts | ({"classes": _plain(model.classes_)} if hasattr(model, "classes_") else {})


def _inputs(model: Any) -> list[dict[str, Any]]:
    import numpy as np

    inputs, seen, rows = model._inputs, model._state.seen, []
    shares = getattr(model, "feature_importances_", [None] * inputs.n_columns)
    for position, (name, span) in enumerate(zip(inputs.labels, inputs.spans, strict=True)):
        code = inputs.encoding.columns[position] if inputs.encoding else None
        row: dict[str, Any] = {"input": name, "kind": code.kind if code else "number"}
        ends = float(seen.low[span.start]), float(seen.high[span.start])
        if row["kind"] in ("number", "date"):
            row["low"], row["high"] = (
                e if row["kind"] == "number" else str(np.datetime64(int(e), "s")) for e in ends
            )
        rows.append(
            row
            | {
                "levels": (code and len(code.levels)) or None,
                "importance": _plain(shares[position]),
            }
        )
    return rows

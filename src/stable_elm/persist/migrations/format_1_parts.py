"""The first release's frozen parts, such as layers and encodings, as entries of format 2."""

from typing import Any

import numpy as np

_FLATNESS = 2.0**-51
_PERIODS = {"year": 365.2425 * 86_400, "week": 604_800.0, "day": 86_400.0}

# By the record's name: the fields that keep their names, and the entries that it lacks.
_PARTS: dict[str, tuple[str, dict[str, Any]]] = {
    "Scaling": ("offset scale", {}),
    "ColumnSummary": ("n_rows weight mean deviation low high", {}),
    "Prior": ("fit_intercept criterion penalty noise signal", {"least_penalty": 0.0}),
    "Layer": ("scaling weights activation direct_links dtype", {}),
    "CorrelationKernel": ("layer", {"flatness": _FLATNESS}),
    "RadialKernel": ("layer length centre", {}),
    "QuadraticFeatures": ("kernel", {}),
    "InducingFeatures": ("basis whitener", {}),
    "InputWarp": ("columns before after", {}),
    "TargetWarp": ("centre width low high smearing", {}),
    "Steps": ("inputs places widths heights lifts", {}),
    "Component": (
        "weights biases height step_scales sharpness linear quadratic variance",
        {"smoothing": 1e-10, "flatness": _FLATNESS},
    ),
    "AutoLayer": ("warp steps components", {"trend": None}),
    "Cells": ("axes centres members", {"n_blended": 3}),
    "ColumnCode": ("name kind flags_missing fill levels has_every_level", {}),
    "Encoding": ("columns", {}),
    "Inputs": ("owner n_columns names encoding", {"time_unit": None, "projection": None}),
    "RealTargets": ("names is_flat width", {"time_unit": None}),
    "Labels": ("names classes columns", {}),
    "Channels": ("input_names output_names n_inputs n_outputs is_flat", {}),
    "Lags": ("outputs inputs", {}),
    "Envelope": ("labels low high", {"margin": 0.1, "held_within": 10.0, "diverged": 1e4}),
    "Record": ("u y sample_time end_time", {}),
}
# Format 2 checks types, and these fields may hold a whole number that the user gave.
_FLOATS = {"weight", "penalty", "noise", "signal", "length", "fill", "sample_time", "end_time"}
_KINDS = {
    "Layer": "layer",
    "QuadraticFeatures": "quadratic",
    "InducingFeatures": "inducing",
    "CorrelationKernel": "correlation",
    "RadialKernel": "radial",
    "AutoKernel": "auto",
    "RealTargets": "numbers",
    "Labels": "labels",
}


def part(old: Any) -> Any:
    if isinstance(old, np.generic):
        return old.item()
    if old is None or isinstance(old, int | float | str | np.ndarray):
        return old
    if isinstance(old, tuple | list):
        return list(map(part, old))
    name = type(old).__name__
    if name == "AutoKernel":  # format 2 holds its layer's entries directly
        return part(old.layer)
    if name == "Rows":
        return rows_entry(old)
    fields, lacking = _PARTS[name]
    entries = {field: part(vars(old)[field]) for field in fields.split()}
    for field in _FLOATS & entries.keys():
        entries[field] = None if entries[field] is None else float(entries[field])
    if name == "InducingFeatures":
        entries["kernel"] = with_kind(old.kernel)
    if name == "ColumnCode":
        entries["cycles"] = [[cycle, _PERIODS[cycle]] for cycle in old.cycles]
    return entries | lacking


def with_kind(old: Any) -> dict[str, Any]:
    """For a place where the format allows several kinds of part."""
    return {"kind": _KINDS[type(old).__name__]} | part(old)


def rows_entry(rows: Any) -> dict[str, Any]:
    return {
        "inputs": rows.X,
        "targets": rows.Y,
        "weights": rows.weights,
        "copies": getattr(rows, "copies", None),
        "hashes": None,
    }

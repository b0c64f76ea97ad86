"""Format 1's frozen parts, given the constants that the first release kept in its code."""

from typing import Any

import numpy as np

from stable_elm._auto.cells import Cells
from stable_elm._auto.kernel import AutoKernel, AutoLayer, Component, Steps
from stable_elm._auto.warps import InputWarp, TargetWarp
from stable_elm._data.targets import Labels, RealTargets
from stable_elm._features.correlation import CorrelationKernel, QuadraticFeatures
from stable_elm._features.inducing import InducingFeatures
from stable_elm._features.layer import Layer
from stable_elm._features.radial import RadialKernel
from stable_elm._numerics.arrays import Rows
from stable_elm._numerics.scaling import ColumnSummary, Scaling
from stable_elm._solvers.evidence import Prior
from stable_elm.dynamics.envelope import Envelope
from stable_elm.dynamics.lagged.lags import Lags
from stable_elm.dynamics.records import Channels, Record
from stable_elm.tables.encode.codes import ColumnCode
from stable_elm.tables.encode.encoding import Encoding
from stable_elm.tables.encode.inputs import Inputs

_FLATNESS = 2.0**-51
_PERIODS = {"year": 365.2425 * 86_400, "week": 604_800.0, "day": 86_400.0}

# By the old name: today's class, the old fields that are its first arguments, and the constants.
_PARTS: dict[str, tuple[Any, str, dict[str, Any]]] = {
    "Rows": (Rows, "X Y weights", {}),
    "Scaling": (Scaling, "offset scale", {}),
    "ColumnSummary": (ColumnSummary, "n_rows weight mean deviation low high", {}),
    "Prior": (Prior, "fit_intercept criterion penalty noise signal", {}),
    "Layer": (Layer, "scaling weights activation direct_links dtype", {}),
    "CorrelationKernel": (CorrelationKernel, "layer", {"flatness": _FLATNESS}),
    "RadialKernel": (RadialKernel, "layer length centre", {}),
    "QuadraticFeatures": (QuadraticFeatures, "kernel", {}),
    "InducingFeatures": (InducingFeatures, "kernel basis whitener", {}),
    "InputWarp": (InputWarp, "columns before after", {}),
    "TargetWarp": (TargetWarp, "centre width low high smearing", {}),
    "Steps": (Steps, "inputs places widths heights lifts", {}),
    "Component": (
        Component,
        "weights biases height step_scales sharpness linear quadratic variance",
        {"smoothing": 1e-10, "flatness": _FLATNESS},
    ),
    "AutoLayer": (AutoLayer, "warp steps components", {}),
    "AutoKernel": (AutoKernel, "layer", {}),
    "Cells": (Cells, "axes centres members", {"n_blended": 3}),
    "ColumnCode": (
        lambda *stored: ColumnCode(
            *stored[:-1], cycles=tuple((c, _PERIODS[c]) for c in stored[-1])
        ),  # type: ignore[misc]
        "name kind flags_missing fill levels has_every_level cycles",
        {},
    ),
    "Encoding": (Encoding, "columns", {}),
    "Inputs": (Inputs, "owner n_columns names encoding", {}),
    "RealTargets": (RealTargets, "names is_flat width", {}),
    "Labels": (Labels, "names classes columns", {}),
    "Channels": (Channels, "input_names output_names n_inputs n_outputs is_flat", {}),
    "Lags": (Lags, "outputs inputs", {}),
    "Envelope": (
        Envelope,
        "labels low high",
        {"margin": 0.1, "held_within": 10.0, "diverged": 1e4},
    ),
    "Record": (Record, "u y sample_time end_time", {}),
}


def part(old: Any) -> Any:
    if old is None or isinstance(old, int | float | str | np.generic | np.ndarray):
        return old
    if isinstance(old, tuple):
        return tuple(map(part, old))
    build, fields, constants = _PARTS[type(old).__name__]
    return build(*(part(vars(old)[name]) for name in fields.split()), **constants)

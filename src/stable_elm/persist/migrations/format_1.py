"""From the first release's records to the tree of format 2.

That release stored its own classes, field by field, and kept some constants in its code. Its
records are read as bare objects, and each becomes a dict here, with those constants added.
"""

from typing import Any

import numpy as np

from stable_elm._runtime.state import Settings
from stable_elm.persist.migrations.format_1_parts import part, with_kind
from stable_elm.persist.migrations.format_1_read_outs import PartReader, predictor


def upgraded(old: Any, settings: Settings, read: PartReader) -> dict[str, Any]:
    match type(old).__name__:
        case "Inputs":
            return {"kind": "encoder", "inputs": part(old)}
        case "FittedLayer":
            return {"kind": "hidden_layer", "inputs": part(old.inputs), "layer": part(old.layer)}
        case "Identified":
            return _plant(old) | {"settings": list(map(list, settings))}
    return _table_model(old, read) | {"settings": list(map(list, settings))}


def _table_model(old: Any, read: PartReader) -> dict[str, Any]:
    later = "remembered", "target_fences", "bounds", "mixing_across", "class_totals", "level"
    return dict.fromkeys(later) | {
        "kind": "table_model",
        "inputs": part(old.inputs),
        "targets": with_kind(old.targets),
        "predictors": [predictor(head, old.seen.n_rows, read) for head in old.heads],
        "frozen_on": part(old.frozen_on),
        "seen": part(old.seen),
        "outside_rule": {"margin": 0.25, "least_share": 0.25, "usual_share": 0.995},
        "profile": None,
        "file_columns": part(old.file_columns),
        "file_styles": [],
    }


def _plant(old: Any) -> dict[str, Any]:
    tail = part(old.tail)
    return dict.fromkeys(("rest", "usual", "holds", "level", "near_estimator", "view")) | {
        "kind": "narx",
        "channels": part(old.channels),
        "envelope": part(old.envelope),
        "sample_time": old.sample_time and float(old.sample_time),
        "held_out_error": old.held_out_error,
        "band_factor": old.band_factor,
        "drift": np.zeros_like(old.band_factor),
        "n_held_out": 0,
        "tail": tail,
        "seed": int(old.seed),
        "file_styles": [],
        "rivals": [],
        "clock": _clock(old.sample_time, tail["end_time"]),
        "lags": part(old.lags),
        "estimator": old.estimator,
        "reach": 0,
    }


def _clock(sample_time: float | None, end_time: float | None) -> dict[str, Any]:
    """It did not record whether its stamps were dates, nor how many rows it had seen."""
    if sample_time is None or end_time is None:
        return {"unit": "whole", "step": 1.0, "last": -1.0, "zone": None, "n_since": 0}
    step = float(sample_time)
    return {"unit": "number", "step": step, "last": end_time, "zone": None, "n_since": 0}

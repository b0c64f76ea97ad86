"""The modules that stored pickles name and that are gone. Each gives what such a pickle needs.

The first two releases' pickles also name each family's module in `estimators`, and the first's name
`estimators.hidden_layer.FittedLayer`. Those still exist, and the pinned pickles fail if they move.
"""

import sys
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any

# By module, the classes of format 1's records. They are read as bare objects, and then migrated.
_RECORDS = {
    "_core": "",
    "_core.arrays": "Rows",
    "_core.auto_kernel": "AutoKernel AutoLayer Component Steps",
    "_core.cells": "Cells",
    "_core.features": "InducingFeatures QuadraticFeatures",
    "_core.groups": "Groups",
    "_core.hidden": "Layer",
    "_core.kernels": "CorrelationKernel RadialKernel",
    "_core.moments": "Moments",
    "_core.scaling": "ColumnSummary Scaling",
    "_core.warps": "InputWarp TargetWarp",
    "_readouts": "",
    "_readouts.auto_head": "AutoHead",
    "_readouts.calibration": "HeldOut",
    "_readouts.dense": "DensePosterior",
    "_readouts.evidence": "Prior",
    "_readouts.head": "Head",
    "_readouts.learner": "Learner",
    "_readouts.linear": "LinearPosterior",
    "_readouts.local": "LocalExperts",
    "_readouts.memory": "Accumulated KernelRows",
    "_readouts.posterior": "Tuning",
    "estimators.base": "Fitted",
    "estimators.targets": "Labels RealTargets",
    "narx": "",
    "narx.envelope": "Envelope",
    "narx.identification": "Identified",
    "narx.lags": "Lags",
    "narx.records": "Channels Record",
    "tables": "",
    "tables.encoding": "ColumnCode Encoding",
    "tables.inputs": "Inputs",
}
# By module: a name, and the module that has it now.
_MOVED = {
    "narx.model": ("NARX", "dynamics.narx"),
    "narx.stepper": ("Stepper", "persist.migrations.old_steppers"),
    "tables.encoder": ("TableEncoder", "data.encoding.encoder"),
}


@cache
def bare_class(name: str) -> type:
    return type(name, (), {})


def _attribute(module: str, name: str) -> Any:
    if name in _RECORDS.get(module, "").split():
        return bare_class(name)
    if module in _MOVED and name == _MOVED[module][0]:
        return getattr(import_module(f"stable_elm.{_MOVED[module][1]}"), name)
    raise AttributeError(name)


def register() -> None:
    for module in (*_RECORDS, *_MOVED):
        stub = sys.modules[f"stable_elm.{module}"] = ModuleType(f"stable_elm.{module}")
        vars(stub)["__getattr__"] = partial(_attribute, module)

"""The records that a model file may hold, by their names in the file.

These names and the records' fields are the file format. Changing either needs a new format
version and a migration; a class may be renamed or moved freely.
"""

from stable_elm._core.arrays import Rows
from stable_elm._core.auto_kernel import AutoKernel, AutoLayer, Component, Steps
from stable_elm._core.cells import Cells
from stable_elm._core.features import InducingFeatures, QuadraticFeatures
from stable_elm._core.groups import Groups
from stable_elm._core.hidden import Layer
from stable_elm._core.kernels import CorrelationKernel, RadialKernel
from stable_elm._core.moments import Moments
from stable_elm._core.scaling import ColumnSummary, Scaling
from stable_elm._core.tally import Tally
from stable_elm._core.warps import InputWarp, TargetWarp
from stable_elm._readouts.auto_head import AutoHead
from stable_elm._readouts.calibration import HeldOut
from stable_elm._readouts.dense import DensePosterior
from stable_elm._readouts.evidence import Prior
from stable_elm._readouts.head import Head
from stable_elm._readouts.learner import Learner, Streak
from stable_elm._readouts.linear import LinearPosterior
from stable_elm._readouts.local import LocalExperts
from stable_elm._readouts.memory import Accumulated, KernelRows
from stable_elm._readouts.posterior import Tuning
from stable_elm.estimators.fitted import Fitted
from stable_elm.estimators.hidden_layer import FittedLayer
from stable_elm.estimators.targets import Labels, RealTargets
from stable_elm.narx.envelope import Envelope
from stable_elm.narx.identification import Identified
from stable_elm.narx.lags import Lags
from stable_elm.narx.records import Channels, Record
from stable_elm.tables.encoding import ColumnCode, Encoding
from stable_elm.tables.inputs import Inputs

RECORDS: dict[str, type] = {
    "rows": Rows,
    "groups": Groups,
    "scaling": Scaling,
    "column_summary": ColumnSummary,
    "layer": Layer,
    "correlation_kernel": CorrelationKernel,
    "radial_kernel": RadialKernel,
    "quadratic_features": QuadraticFeatures,
    "inducing_features": InducingFeatures,
    "moments": Moments,
    "input_warp": InputWarp,
    "target_warp": TargetWarp,
    "steps": Steps,
    "component": Component,
    "auto_layer": AutoLayer,
    "auto_kernel": AutoKernel,
    "cells": Cells,
    "prior": Prior,
    "held_out": HeldOut,
    "tuning": Tuning,
    "linear_posterior": LinearPosterior,
    "dense_posterior": DensePosterior,
    "accumulated": Accumulated,
    "kernel_rows": KernelRows,
    "local_experts": LocalExperts,
    "learner": Learner,
    "streak": Streak,
    "tally": Tally,
    "head": Head,
    "auto_head": AutoHead,
    "column_code": ColumnCode,
    "encoding": Encoding,
    "inputs": Inputs,
    "real_targets": RealTargets,
    "labels": Labels,
    "fitted": Fitted,
    "fitted_layer": FittedLayer,
    "identified": Identified,
    "channels": Channels,
    "lags": Lags,
    "envelope": Envelope,
    "record": Record,
}

"""Stable extreme learning machines. The names exported here are the public interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stable_elm.dynamics.registry import KINDS as _KINDS
from stable_elm.estimators.registry import FAMILIES as _FAMILIES
from stable_elm.persist.migrations.old_modules import register as _register_old_modules

if TYPE_CHECKING:
    from stable_elm._runtime.warnings import DataWarning as DataWarning
    from stable_elm._runtime.warnings import ExtrapolationWarning as ExtrapolationWarning
    from stable_elm._runtime.warnings import ModelWarning as ModelWarning
    from stable_elm.comparison import compare as compare
    from stable_elm.data.encoding.encoder import TableEncoder as TableEncoder
    from stable_elm.dynamics.backtest import backtest as backtest
    from stable_elm.dynamics.identify import identify as identify
    from stable_elm.dynamics.narx import NARX as NARX
    from stable_elm.dynamics.state_space_elm import StateSpaceELM as StateSpaceELM
    from stable_elm.dynamics.stepper import Stepper as Stepper
    from stable_elm.dynamics.transfer_functions import TransferFunctions as TransferFunctions
    from stable_elm.estimators.auto_elm import AutoELMClassifier as AutoELMClassifier
    from stable_elm.estimators.auto_elm import AutoELMRegressor as AutoELMRegressor
    from stable_elm.estimators.bayesian_elm import BayesianELMClassifier as BayesianELMClassifier
    from stable_elm.estimators.bayesian_elm import BayesianELMRegressor as BayesianELMRegressor
    from stable_elm.estimators.deep_elm import DeepELMClassifier as DeepELMClassifier
    from stable_elm.estimators.deep_elm import DeepELMRegressor as DeepELMRegressor
    from stable_elm.estimators.elm import ELMClassifier as ELMClassifier
    from stable_elm.estimators.elm import ELMRegressor as ELMRegressor
    from stable_elm.estimators.hidden_layer import HiddenLayer as HiddenLayer
    from stable_elm.estimators.hnbkm import HNBKMClassifier as HNBKMClassifier
    from stable_elm.estimators.hnbkm import HNBKMRegressor as HNBKMRegressor
    from stable_elm.estimators.kernel_elm import KernelELMClassifier as KernelELMClassifier
    from stable_elm.estimators.kernel_elm import KernelELMRegressor as KernelELMRegressor
    from stable_elm.estimators.staelm import StaELMClassifier as StaELMClassifier
    from stable_elm.estimators.staelm import StaELMRegressor as StaELMRegressor
    from stable_elm.estimators.well_conditioned import (
        WellConditionedELMClassifier as WellConditionedELMClassifier,
    )
    from stable_elm.estimators.well_conditioned import (
        WellConditionedELMRegressor as WellConditionedELMRegressor,
    )
    from stable_elm.evaluation.explain.shapley import explain as explain
    from stable_elm.evaluation.explain.sobol import sensitivity as sensitivity
    from stable_elm.evaluation.monitor.alarms import monitor as monitor
    from stable_elm.experiments.optimize import optimize as optimize
    from stable_elm.experiments.suggest import suggest as suggest
    from stable_elm.export.c_model import to_c as to_c
    from stable_elm.export.casadi_function import to_casadi as to_casadi
    from stable_elm.export.distillation import distill as distill
    from stable_elm.export.onnx_model import to_onnx as to_onnx
    from stable_elm.io.reading import read_table as read_table
    from stable_elm.persist.model_file import load as load
    from stable_elm.persist.model_file import save as save
    from stable_elm.validation import validate as validate

__version__ = "1.0.0"

# Imported on first use: scikit-learn takes a second to load, and `--help` should not wait for it.
_MODULE_OF = {
    **{
        family.name + task: f"estimators.{family.module}"
        for family in _FAMILIES
        for task in ("Regressor", "Classifier")
    },
    "HiddenLayer": "estimators.hidden_layer",
    "TableEncoder": "data.encoding.encoder",
    "read_table": "io.reading",
    **{name: f"dynamics.{module}" for name, module in _KINDS.items()},
    "identify": "dynamics.identify",
    "backtest": "dynamics.backtest",
    "to_casadi": "export.casadi_function",
    "Stepper": "dynamics.stepper",
    "save": "persist.model_file",
    "load": "persist.model_file",
    "to_onnx": "export.onnx_model",
    "to_c": "export.c_model",
    "distill": "export.distillation",
    "optimize": "experiments.optimize",
    "suggest": "experiments.suggest",
    "explain": "evaluation.explain.shapley",
    "sensitivity": "evaluation.explain.sobol",
    "monitor": "evaluation.monitor.alarms",
    "compare": "comparison",
    "validate": "validation",
    "DataWarning": "_runtime.warnings",
    "ExtrapolationWarning": "_runtime.warnings",
    "ModelWarning": "_runtime.warnings",
}
__all__ = sorted(_MODULE_OF)
_register_old_modules()


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'stable_elm' has no attribute {name!r}")
    return getattr(import_module(f"stable_elm.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

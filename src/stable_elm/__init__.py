"""Stable extreme learning machines. The names exported here are the public interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stable_elm._warnings import DataWarning as DataWarning
    from stable_elm._warnings import ExtrapolationWarning as ExtrapolationWarning
    from stable_elm._warnings import ModelWarning as ModelWarning
    from stable_elm.comparison import compare as compare
    from stable_elm.estimators.auto_elm import AutoELMClassifier as AutoELMClassifier
    from stable_elm.estimators.auto_elm import AutoELMRegressor as AutoELMRegressor
    from stable_elm.estimators.bayesian_elm import BayesianELMClassifier as BayesianELMClassifier
    from stable_elm.estimators.bayesian_elm import BayesianELMRegressor as BayesianELMRegressor
    from stable_elm.estimators.elm import ELMClassifier as ELMClassifier
    from stable_elm.estimators.elm import ELMRegressor as ELMRegressor
    from stable_elm.estimators.hidden_layer import HiddenLayer as HiddenLayer
    from stable_elm.estimators.hnbkm import HNBKMClassifier as HNBKMClassifier
    from stable_elm.estimators.hnbkm import HNBKMRegressor as HNBKMRegressor
    from stable_elm.estimators.staelm import StaELMClassifier as StaELMClassifier
    from stable_elm.estimators.staelm import StaELMRegressor as StaELMRegressor
    from stable_elm.estimators.well_conditioned import (
        WellConditionedELMClassifier as WellConditionedELMClassifier,
    )
    from stable_elm.estimators.well_conditioned import (
        WellConditionedELMRegressor as WellConditionedELMRegressor,
    )
    from stable_elm.narx.model import NARX as NARX
    from stable_elm.persist.model_file import load as load
    from stable_elm.persist.model_file import save as save
    from stable_elm.persist.onnx_export import to_onnx as to_onnx
    from stable_elm.tables.encoder import TableEncoder as TableEncoder
    from stable_elm.tables.reading import read_table as read_table

__version__ = "1.0.0"

# Imported on first use: scikit-learn takes a second to load, and `--help` should not wait for it.
_MODULE_OF = {
    "AutoELMClassifier": "estimators.auto_elm",
    "AutoELMRegressor": "estimators.auto_elm",
    "BayesianELMClassifier": "estimators.bayesian_elm",
    "BayesianELMRegressor": "estimators.bayesian_elm",
    "ELMClassifier": "estimators.elm",
    "ELMRegressor": "estimators.elm",
    "HNBKMClassifier": "estimators.hnbkm",
    "HNBKMRegressor": "estimators.hnbkm",
    "StaELMClassifier": "estimators.staelm",
    "StaELMRegressor": "estimators.staelm",
    "WellConditionedELMClassifier": "estimators.well_conditioned",
    "WellConditionedELMRegressor": "estimators.well_conditioned",
    "HiddenLayer": "estimators.hidden_layer",
    "TableEncoder": "tables.encoder",
    "read_table": "tables.reading",
    "NARX": "narx.model",
    "save": "persist.model_file",
    "load": "persist.model_file",
    "to_onnx": "persist.onnx_export",
    "compare": "comparison",
    "DataWarning": "_warnings",
    "ExtrapolationWarning": "_warnings",
    "ModelWarning": "_warnings",
}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'stable_elm' has no attribute {name!r}")
    return getattr(import_module(f"stable_elm.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

"""The families. This list gives their public names, ``--model`` and the line-up of `compare`."""

from importlib import import_module
from typing import Any, NamedTuple


class Family(NamedTuple):
    name: str  # its module defines NAMERegressor and NAMEClassifier
    module: str
    flag: str

    def estimator(self, is_classes: bool) -> Any:
        module = import_module(f"stable_elm.estimators.{self.module}")
        return getattr(module, self.name + ("Classifier" if is_classes else "Regressor"))


FAMILIES = (
    Family("AutoELM", "auto_elm", "auto"),
    Family("StaELM", "staelm", "staelm"),
    Family("HNBKM", "hnbkm", "hnbkm"),
    Family("BayesianELM", "bayesian_elm", "bayesian"),
    Family("ELM", "elm", "elm"),
    Family("WellConditionedELM", "well_conditioned", "well-conditioned"),
)
BY_FLAG = {family.flag: family for family in FAMILIES}

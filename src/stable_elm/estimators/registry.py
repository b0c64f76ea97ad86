"""The families. This list gives their public names, ``--model`` and the line-up of `compare`."""

from importlib import import_module
from typing import Any, NamedTuple


class Family(NamedTuple):
    name: str  # its module defines NAMERegressor and NAMEClassifier
    module: str
    flag: str
    takes_wide_rows: bool = False  # sparse ones, of any width

    def estimator(self, is_classes: bool) -> Any:
        module = import_module(f"stable_elm.estimators.{self.module}")
        return getattr(module, self.name + ("Classifier" if is_classes else "Regressor"))


FAMILIES = (
    Family("AutoELM", "auto_elm", "auto"),
    Family("StaELM", "staelm", "staelm", True),
    Family("HNBKM", "hnbkm", "hnbkm", True),
    Family("BayesianELM", "bayesian_elm", "bayesian", True),
    Family("ELM", "elm", "elm", True),
    Family("WellConditionedELM", "well_conditioned", "well-conditioned"),
    Family("KernelELM", "kernel_elm", "kernel"),
    Family("DeepELM", "deep_elm", "deep"),
)
BY_FLAG = {family.flag: family for family in FAMILIES}

"""The families and the literature's baselines, by their public names and their ``--model``."""

from importlib import import_module
from typing import Any, NamedTuple


class Family(NamedTuple):
    name: str  # its module defines NAMERegressor and NAMEClassifier
    module: str
    flag: str
    takes_wide_rows: bool = False  # sparse ones, of any width
    settings: tuple[tuple[str, Any], ...] = ()  # which make it a baseline

    @property
    def title(self) -> str:
        return self.flag.upper() if self.settings else self.name

    def estimator(self, is_classes: bool, is_paper: bool = False, **parameters: Any) -> Any:
        module = import_module(f"stable_elm.estimators.{self.module}")
        kind = getattr(module, self.name + ("Classifier" if is_classes else "Regressor"))
        make = getattr(kind, "from_paper", kind) if is_paper else kind
        return make(**dict(self.settings), **parameters)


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
BASELINES = (
    Family("ELM", "elm", "i-elm", True, (("read_out", "incremental"),)),
    Family("ELM", "elm", "op-elm", True, (("read_out", "pruned"),)),
    Family("BayesianELM", "bayesian_elm", "sbelm", True, (("prior", "sparse"),)),
    Family("ELM", "elm", "e-elm", False, (("evolution_steps", 20),)),
)
BY_FLAG = {family.flag: family for family in (*FAMILIES, *BASELINES)}

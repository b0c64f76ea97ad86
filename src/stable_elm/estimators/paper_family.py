"""The base of the families from He et al. and Zhao et al."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from sklearn.base import is_classifier

from stable_elm._model import attributes
from stable_elm._solvers.kernel_settings import KernelSettings, sample_size
from stable_elm.estimators.layer_family import LayerFamily

# He et al. print 0.001, but their tables reproduce only with that as the standard deviation.
PAPER_NOISE_VARIANCE = 1e-6


class PaperFamily(LayerFamily):
    _paper_settings: ClassVar[dict[str, Any]] = {}

    @classmethod
    def from_paper(cls, n_hidden: int | str | None = None, **overrides: Any) -> Self:
        """Return the estimator with exactly the paper's set-up, which ``get_params`` shows.

        Any constructor argument, such as ``random_state``, may be given by name.
        """
        is_classes = is_classifier(cls())
        settings: dict[str, Any] = {
            "weight_distribution": "positive",
            "weight_scale": 1.0,
            "input_scaling": "unit" if is_classes else "symmetric",
            "fit_intercept": False,
            "drop_outliers": False,
        }
        if hasattr(cls, "calibrate") and not is_classes:
            settings["calibrate"] = False
        size: dict[str, Any] = {} if n_hidden is None else {"n_hidden": n_hidden}
        return cls(**(settings | cls._paper_settings | size | overrides))


@dataclass(eq=False, repr=False, kw_only=True)
class ProcessFamily(PaperFamily):
    """He et al.'s Gaussian processes on the hidden outputs."""

    noise_variance: float | str = "auto"
    calibrate: bool = True
    signal_variance: float | str = "auto"
    solver: str = "auto"
    max_rank: int = 2000
    tol: float = 1e-4

    _solvers: ClassVar[tuple[str, ...]] = ("auto", "dense", "low_rank")
    _paper_settings: ClassVar[dict[str, Any]] = {
        "signal_variance": 1.0,
        "noise_variance": PAPER_NOISE_VARIANCE,
    }
    _sample_size = sample_size

    noise_variance_ = property(attributes.noise_variance)
    signal_variance_ = property(attributes.signal_variance)
    solver_ = property(attributes.solver)
    error_bound_ = property(attributes.error_bound)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        KernelSettings.of(self).check(self._solvers)

"""1HNBKM: a Gaussian process with an RBF kernel on the hidden outputs."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from stable_elm._checks import check_number
from stable_elm._core.kernels import RadialKernel
from stable_elm._readouts.batch import Batch
from stable_elm._readouts.memory import KernelRows
from stable_elm._readouts.radial_width import with_best_length
from stable_elm.estimators.paper_family import PAPER_NOISE_VARIANCE, KernelFamily, given
from stable_elm.estimators.tasks import BayesianRegression, Classification


@dataclass(eq=False, repr=False, kw_only=True)
class _HNBKM(KernelFamily):
    length_scale: float | str = "auto"

    _solvers = ("auto", "dense", "low_rank")
    _paper_settings: ClassVar[dict[str, Any]] = {
        "length_scale": 1.0,
        "signal_variance": 1.0,
        "noise_variance": PAPER_NOISE_VARIANCE,
        "calibrate": False,
    }

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("length_scale", self.length_scale, "(0, inf)", "auto")

    def _empty_memory(self, batch: Batch, rng: np.random.Generator) -> KernelRows:
        layer = self._draw_layer(self.n_hidden, batch.summary, batch.sample.X, rng)
        length, prior = given(self.length_scale), self._prior()
        kernel = RadialKernel(layer, length or 1.0, layer(batch.summary.mean[None])[0])
        if length is None:
            kernel = with_best_length(kernel, batch.sample, prior)
        return self._kernel_rows(kernel, prior)

    @property
    def length_scale_(self) -> float:
        """The width λ in use."""
        return float(self._state.heads[0].learner.memory.kernel.length)


class HNBKMRegressor(BayesianRegression, _HNBKM):
    """A Gaussian process with k = exp(-‖h - h'‖² / 2λ²)  (He et al., Eq. 11-17).

    It takes the parameters of `StaELMRegressor`, except that there is no "features" solver,
    and this one.

    Parameters
    ----------
    length_scale : float or "auto", default="auto"
        The width λ. "auto" maximises the evidence on at most 600 rows.

    Attributes
    ----------
    length_scale_, noise_variance_, signal_variance_, solver_, error_bound_, jitter_, n_hidden_
    """


class HNBKMClassifier(Classification, _HNBKM):
    """`HNBKMRegressor` on one-hot targets, with calibrated probabilities."""

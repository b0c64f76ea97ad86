"""1HNBKM: a Gaussian process with an RBF kernel on the hidden outputs."""

from dataclasses import dataclass

import numpy as np

from stable_elm._data.batch import Batch
from stable_elm._features.radial import RadialKernel
from stable_elm._model import attributes
from stable_elm._runtime.checks import check_number, given
from stable_elm._solvers.kernel_settings import KernelSettings
from stable_elm._solvers.radial_length import with_best_length
from stable_elm._solvers.training_state import RowState
from stable_elm.estimators.paper_family import ProcessFamily
from stable_elm.estimators.tasks import BayesianRegression, Classification


@dataclass(eq=False, repr=False, kw_only=True)
class _HNBKM(ProcessFamily):
    length_scale: float | str = "auto"

    _paper_settings = ProcessFamily._paper_settings | {"length_scale": 1.0}

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("length_scale", self.length_scale, "(0, inf)", "auto")

    def _empty_state(self, batch: Batch, rng: np.random.Generator) -> RowState:
        layer = self._draw_layer(batch, rng)
        length, settings = given(self.length_scale), KernelSettings.of(self)
        kernel = RadialKernel(layer, length or 1.0, layer(batch.summary.mean[None])[0])
        if length is None:
            kernel = with_best_length(kernel, batch.sample, settings.prior)
        return settings.empty_state(kernel)

    @property
    def length_scale_(self) -> float:
        """The width λ in use."""
        return float(attributes.read_out_of(self).state.kernel.length)


@dataclass(eq=False, repr=False)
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


@dataclass(eq=False, repr=False)
class HNBKMClassifier(Classification, _HNBKM):
    """`HNBKMRegressor` on one-hot targets, with calibrated probabilities."""

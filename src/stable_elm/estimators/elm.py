"""The extreme learning machine (He et al., Eq. 3-6; Zhao et al., Eq. 1-5).

A random hidden layer gives H, and the output weights solve H β = Y by least squares. With nearly as
many units as rows, or nearly collinear ones, that solution follows the noise: it is the
over-fitting that both papers start from. So by default it has a ridge penalty, chosen by GCV:

    β = (HᵀH + α I)⁻¹ HᵀY

`from_paper` gives α = 0. The layer is in `models.layers.layer`, the solver in
`models.solvers.linear`, and the other read-outs in `models.solvers.baselines`.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from stable_elm._numerics.arrays import Array, row_squares
from stable_elm._numerics.ops import NUMPY
from stable_elm._runtime.checks import check_choice, check_integer, check_number, given
from stable_elm.data.batch import Batch
from stable_elm.data.sources import InMemory
from stable_elm.estimators._base import attributes
from stable_elm.estimators._base.families import PaperFamily
from stable_elm.estimators._base.tasks import Classification, Regression
from stable_elm.models.layers.evolution import POPULATION, Fitness, evolved
from stable_elm.models.layers.layer import Layer
from stable_elm.models.solvers.evidence import Prior
from stable_elm.models.solvers.training_state import MomentState


@dataclass(eq=False, repr=False, kw_only=True)
class _ELM(PaperFamily):
    alpha: float | str = "auto"
    dtype: str = "float64"
    read_out: str = "ridge"
    evolution_steps: int = 0

    _paper_settings: ClassVar[dict[str, Any]] = {"alpha": 0.0}
    alpha_ = property(attributes.penalty)
    condition_number_ = property(attributes.condition_number)
    output_weights_ = property(attributes.output_weights)
    intercept_ = property(attributes.intercept)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("alpha", self.alpha, "[0, inf)", "auto")
        check_choice("read_out", self.read_out, ("ridge", "incremental", "pruned"))
        check_integer("evolution_steps", self.evolution_steps, 0)
        if self.read_out != "ridge" and given(self.alpha):
            raise ValueError(f"read_out={self.read_out!r} has no penalty, so leave alpha out.")

    def _empty_state(self, batch: Batch, rng: np.random.Generator) -> MomentState:
        draw = self._evolved_layer if self.evolution_steps else self._draw_layer
        return self._state_on(draw(batch, rng))

    def _state_on(self, layer: Layer) -> MomentState:
        is_ridge = self.read_out == "ridge"
        criterion = "gcv" if is_ridge else self.read_out
        prior = Prior(bool(self.fit_intercept), criterion, given(self.alpha))
        keeps_root = is_ridge and self.alpha == 0
        return MomentState(layer, prior, self.block_size, layer.dtype, keeps_root)

    def _evolved_layer(self, batch: Batch, rng: np.random.Generator) -> Layer:
        """Each candidate's read-out learns two thirds of the sample, and is judged on the rest."""
        if batch.is_projected:
            raise ValueError("evolution_steps needs dense rows, and this sparse X is too wide.")
        layers, rows = [self._draw_layer(batch, rng) for _ in range(POPULATION)], batch.sample
        is_held = rng.permutation(len(rows)) < len(rows) // 3
        if not is_held.any():
            return layers[0]
        learned, held = Batch.survey(InMemory(rows[~is_held]), len(rows), 1.0), rows[is_held]

        def fitness_of(weights: Array) -> Fitness:
            state = self._state_on(replace(layers[0], weights=weights)).learn(learned)
            posterior = state.solve(learned.sample)
            squares = row_squares(posterior.evaluate(NUMPY, held.X) - held.Y)
            error = np.average(squares, weights=held.weights) ** 0.5
            return Fitness(float(error), float(np.linalg.norm(posterior.coef)))

        first = np.array([layer.weights for layer in layers])
        return replace(layers[0], weights=evolved(first, fitness_of, self.evolution_steps, rng))


@dataclass(eq=False, repr=False)
class ELMRegressor(Regression, _ELM):
    """The fastest family: β minimises ‖Hβ - y‖² + α‖β‖²  (He et al., Eq. 3, at α = 0).

    It takes the parameters of `HiddenLayer`, and these.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The ridge penalty. "auto" chooses it by generalised cross-validation. 0 gives the
        Moore-Penrose solution, from a running QR factorisation.
    read_out : {"ridge", "incremental", "pruned"}, default="ridge"
        "incremental" is I-ELM, in which each unit fits what the earlier ones left. "pruned" is
        OP-ELM, which gives weight only to the units that help, and cannot learn in batches.
    evolution_steps : int, default=0
        Above 0 this is E-ELM: so many generations of differential evolution choose the hidden
        weights, on the first batch.
    dtype : {"float64", "float32"}, default="float64"
        Precision of the pass over rows. Sums across blocks and the solve are always float64.
    fit_intercept : bool, default=True
        Add an unpenalised constant.
    target_bounds : (low, high), optional
        The range of predictions, quantiles and draws. Each side is a number, None if it is open,
        or a list with one per target.
    encoder : TableEncoder, optional
        Accept text, dates and missing cells.
    drop_outliers : bool, default=True
        Leave out values that cannot be measurements, such as -9999, with a warning, and refuse a
        later batch in other units. Large values that vary, or that an input explains, are kept.
    block_size : int, default=8192
        Rows per matrix product. It affects speed and memory, not the result.
    device : str, optional
        A PyTorch device, such as "cuda", for the pass over rows, the solve and prediction. It needs
        the extra ``gpu``. None uses NumPy, as a loaded model does until this is set again.

    Attributes
    ----------
    alpha_, condition_number_, output_weights_, intercept_, jitter_, n_hidden_
    """


@dataclass(eq=False, repr=False)
class ELMClassifier(Classification, _ELM):
    """`ELMRegressor` on one-hot targets, with calibrated probabilities. Same parameters,
    with ``class_weight``, ``threshold`` and ``event`` in place of ``target_bounds``.
    """

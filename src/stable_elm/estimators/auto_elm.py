"""AutoELM: StaELM with its input scales learned by evidence, and terms for what a kernel misses.

This file only checks the parameters. The kernel is in `models.kernels.auto`, the terms are in
`models.terms`, and `models.auto.stages` names the steps of a fit.
"""

from copy import copy
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array, read_only
from stable_elm._runtime.checks import check_flag, check_integer
from stable_elm.data.batch import Batch
from stable_elm.data.encoding.encoder import TableEncoder
from stable_elm.data.encoding.inputs import Inputs
from stable_elm.data.targets import Labels
from stable_elm.estimators._base.base_elm import BaseELM
from stable_elm.estimators._base.tasks import BayesianRegression, Classification
from stable_elm.models.auto.settings import SAMPLE_ROWS, AutoSettings
from stable_elm.models.auto.stages import fit_auto
from stable_elm.models.bounds import Bounds
from stable_elm.models.predictor import Predictor
from stable_elm.models.terms.local_experts import LocalExperts

_TRIAL_STEPS = 8


@dataclass(eq=False, repr=False)
class _AutoELM(BaseELM):
    n_hidden: int | str = "auto"
    _: KW_ONLY
    evidence_steps: int | str = "auto"
    max_rank: int | str = "auto"
    local_detail: bool = True

    _takes_tokens = _takes_unmeasured = _is_tuned_by_subject = True
    _log_inputs = tuple[str, ...]()  # as a campaign's definition states them

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_integer("n_hidden", self.n_hidden, 2, "auto")
        check_integer("evidence_steps", self.evidence_steps, 0, "auto")
        check_integer("max_rank", self.max_rank, 1, "auto")
        check_flag("local_detail", self.local_detail)

    def _encoder(self) -> TableEncoder:
        return TableEncoder() if self.encoder is None else self.encoder

    def _sample_size(self) -> int:
        return SAMPLE_ROWS

    def _for_trials(self) -> Self:
        steps = _TRIAL_STEPS if isinstance(self.evidence_steps, str) else self.evidence_steps
        return copy(self).set_params(evidence_steps=min(steps, _TRIAL_STEPS), drop_outliers=False)

    def _first_predictors(
        self, batch: Batch, inputs: Inputs, rng: np.random.Generator
    ) -> tuple[Predictor, ...]:
        return fit_auto(batch, self._settings(batch, inputs), int(rng.integers(2**31)))

    def _predictor_of(
        self, target: int, batch: Batch, inputs: Inputs, rng: np.random.Generator
    ) -> Predictor:
        return fit_auto(batch, self._settings(batch, inputs), int(rng.integers(2**31)), target)[0]

    def _settings(self, batch: Batch, inputs: Inputs) -> AutoSettings:
        assert inputs.encoding is not None
        return AutoSettings.of(
            batch,
            self._target_kind is Labels,
            inputs.encoding,
            n_hidden=self.n_hidden,
            evidence_steps=self.evidence_steps,
            max_rank=self.max_rank,
            local_detail=self.local_detail,
            drop_outliers=self.drop_outliers,
            block_size=self.block_size,
            log_inputs=self._log_inputs,
        )

    @property
    def solver_(self) -> str:
        """ "dense", "low_rank" (inducing rows), or "low_rank+local" (with local detail)."""
        read_outs = [predictor.read_out for predictor in self._state.predictors]
        return max(
            each.state.solver + "+local" * any(isinstance(t, LocalExperts) for t in each.terms)
            for each in read_outs
        )

    @property
    def feature_importances_(self) -> Array:
        """Each original column's share in the variation of the predictions. They sum to 1."""
        return read_only(self._state.importances)


@dataclass(eq=False, repr=False)
class AutoELMRegressor(BayesianRegression, _AutoELM):
    """The default model: a penalised linear part and a Gaussian process, which tune themselves.

    It takes data frames as they come, with text, dates and missing cells. Each target has its
    own input scales, warp and noise. With several targets, NaN means "not measured". Time is linear
    in the rows beyond 2,500 of them.

    Parameters
    ----------
    n_hidden : int or "auto", default="auto"
        Dense random units: by default 512, or 256 for large tables, and for a wide one two for each
        number up to 1,600. Step units are added.
    evidence_steps : int or "auto", default="auto"
        Steps taken on the evidence. "auto" is 20 to 30 for regression and 12 for classes.
    max_rank : int or "auto", default="auto"
        The most inducing rows, which are used beyond 2,500 rows. "auto" is 1,000, or 750 for a
        regression on more than 6,000 rows. The model keeps only 150 if those do as well.
    local_detail : bool, default=True
        Beyond 2,500 rows, also fit exact processes to neighbourhoods of up to 50,000 rows, if
        that lowers the error. False gives a smaller, faster model.
    drop_outliers : bool, default=True
        As in `ELMRegressor`. It also leaves out a few targets that lie far from what the other
        rows predict. Those still count when intervals are sized.
    target_bounds : (low, high), optional
        The range of predictions, quantiles and draws. Each side is a number, None if it is open,
        or a list with one per target. By default a target that piles up at 0, and never falls
        below it, has a floor there; ``(None, None)`` removes that.
    encoder : TableEncoder, optional
        None means a default `TableEncoder`.
    block_size : int, default=8192
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    feature_importances_, solver_, n_hidden_
    """

    def _first_bounds(self, batch: Batch) -> Bounds | None:
        return Bounds.floor(batch) if self.target_bounds is None else super()._first_bounds(batch)


@dataclass(eq=False, repr=False)
class AutoELMClassifier(Classification, _AutoELM):
    """The default classifier, with calibrated probabilities. It takes the parameters of
    `AutoELMRegressor`, with ``class_weight``, ``threshold`` and ``event`` in place of
    ``target_bounds``.
    """

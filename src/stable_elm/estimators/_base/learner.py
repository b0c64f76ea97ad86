"""The fit sequence that every family shares: describe, freeze, accumulate, solve.

A first fit does only what predictions need. What intervals, updates and a model file need waits in
an `Unfinished`, until one of them is asked for.
"""

from contextlib import AbstractContextManager
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from stable_elm._numerics import devices
from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.fingerprints import position_keys
from stable_elm._numerics.projection import Projection
from stable_elm._numerics.row_pass import BLOCK_SIZE
from stable_elm._numerics.sampling import smallest
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm._runtime import compiled
from stable_elm._runtime.checks import check_flag, check_integer, check_number, make_rng
from stable_elm._runtime.estimator import Estimator, settings_of
from stable_elm._runtime.locks import lock_of
from stable_elm._runtime.state import Unfinished
from stable_elm._runtime.values import changed
from stable_elm.data.batch import Batch
from stable_elm.data.dataset import Dataset, Stated
from stable_elm.data.domain.known_range import OutsideRule
from stable_elm.data.domain.profile import NO_PROFILE, InputProfile
from stable_elm.data.encoding.encoder import TableEncoder
from stable_elm.data.encoding.inputs import Inputs, feature_names_in, n_features_in
from stable_elm.data.ingest import (
    Targets,
    row_count,
    source_of,
)
from stable_elm.data.prepare import (
    find_subjects,
    is_given,
    prepare,
    summarise_targets,
)
from stable_elm.data.targets import RealTargets
from stable_elm.estimators._base.updates import updated
from stable_elm.io.frames import is_dask
from stable_elm.io.sparse import WIDEST_EXPANDED, is_wide
from stable_elm.models.bounds import Bounds
from stable_elm.models.by_group import calibrated_by_group
from stable_elm.models.by_time import drift_of
from stable_elm.models.calibration.drift import Drift
from stable_elm.models.calibration.extrapolation import ExtrapolationRule
from stable_elm.models.calibration.held_out import WINDOW
from stable_elm.models.fitted import Fitted
from stable_elm.models.joint import mixing_across
from stable_elm.models.predictor import Predictor

_MOST_TRIAL_ROWS = 1500
_FREE_BETWEEN_BATCHES = ("block_size", "calibrate", "device", "drop_outliers", "event", "threshold")


@dataclass(eq=False, repr=False, kw_only=True)
class Learner(Estimator):
    # A family supplies `_check_parameters` and `_first_predictors`; a task does the rest.
    encoder: TableEncoder | None = None
    drop_outliers: bool = True
    block_size: int = BLOCK_SIZE
    random_state: int | np.random.Generator | np.random.RandomState | None = None

    _target_kind: ClassVar[type[Targets]]
    _takes_tokens: ClassVar[bool] = False  # numbers of levels and of n-grams, among its inputs
    _takes_unmeasured: ClassVar[bool] = False  # NaN in some of a row's targets
    _is_tuned_by_subject: ClassVar[bool] = False  # whether found subjects shape its predictions
    # With metadata routing, the groups that a splitter gets also calibrate the model.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    n_features_in_ = n_features_in
    feature_names_in_ = feature_names_in

    def _check_parameters(self) -> None:
        check_integer("block_size", self.block_size, 1)
        check_flag("drop_outliers", self.drop_outliers)
        if not (self.encoder is None or isinstance(self.encoder, TableEncoder)):
            raise ValueError(f"encoder must be a TableEncoder or None; got {self.encoder!r}.")

    def _first_predictors(
        self, batch: Batch, inputs: Inputs, rng: np.random.Generator
    ) -> tuple[Predictor, ...]:
        """Freeze the hidden layer and learn the first batch."""
        raise NotImplementedError

    def _predictor_of(
        self, target: int, batch: Batch, inputs: Inputs, rng: np.random.Generator
    ) -> Predictor:
        """Of one target alone, for a family that `_takes_unmeasured`."""
        raise NotImplementedError

    def _projection(self, summary: ColumnSummary, rng: np.random.Generator) -> Projection:
        raise ValueError(
            f"{type(self).__name__} takes at most {WIDEST_EXPANDED:,} sparse columns, and X has "
            f"{len(summary.mean):,}. Use ELM, BayesianELM, StaELM or HNBKM, which take any number."
        )

    def _on_device(self) -> AbstractContextManager[None]:
        return devices.using(getattr(self, "device", None))

    def _encoder(self) -> TableEncoder | None:
        return self.encoder

    def _sample_size(self) -> int:
        """Rows that the family needs in hand to freeze its layer and to calibrate."""
        return WINDOW

    def _cells_per_row(self) -> int:
        """The activations that each row will cost, as far as the parameters tell."""
        n_hidden = getattr(self, "n_hidden", 0)
        return 0 if isinstance(n_hidden, str) else n_hidden

    def _first_bounds(self, batch: Batch) -> Bounds | None:
        return None

    def _check_fitted(self, fitted: Fitted) -> None:
        """Warnings and refusals, of a model that is about to be accepted."""

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None
    ) -> Self:
        """Learn from scratch.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_inputs), in memory or on Dask
        y : array, series or data frame of shape (n_rows,) or (n_rows, n_targets)
        sample_weight : array of shape (n_rows,), optional
            How much each row's error matters. A weight of 3 equals three copies of the row,
            and neither makes the model surer of it.
        groups : str, array of shape (n_rows,) or False, optional
            The subject, batch or site of each row, or the column of X that holds it, which is then
            no input. Intervals and probabilities are calibrated for rows of new groups. By default
            subjects are looked for, and False says that there are none.
        time : str, array of shape (n_rows,) or False, optional
            The date or other time of each row, or the column of X that holds it. Intervals and
            probabilities are calibrated for later rows. By default it is a column of dates, or one
            that is named as a time, and False says that there is none.
        """
        with lock_of(self), self._on_device():
            self._fitted = self._started(X, y, sample_weight, True, groups=groups, time=time)
        return self

    def _fit_derived(self, X: Array, y: Array, forgetting: float = 1.0) -> Self:
        """As `fit`, for inputs such as lags, which are no user's table and are taken as given."""
        with lock_of(self), self._on_device():
            self._fitted = self._started(
                X, y, None, forgetting == 1, forgetting=forgetting, is_derived=True
            )
        return self

    def _partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        forgetting: float,
        classes: Any = None,
        is_derived: bool = False,
    ) -> Self:
        check_number("forgetting", forgetting, "(0, 1]")
        if forgetting != 1 and is_dask(X):
            raise ValueError("forgetting needs rows in time order, so it cannot be used with Dask.")
        with lock_of(self), self._on_device():
            learn = self._continued if self.__sklearn_is_fitted__() else self._started
            self._fitted = learn(
                X,
                y,
                sample_weight,
                forgetting=float(forgetting),
                classes=classes,
                is_derived=is_derived,
            )
        return self

    def _stated(self, **said: Any) -> Stated:
        check_flag("drop_outliers", self.drop_outliers)
        return Stated(
            type(self).__name__,
            self._target_kind,
            self._sample_size(),
            drop_outliers=self.drop_outliers,
            class_weight=getattr(self, "class_weight", None),
            **said,
        )

    def _started(
        self, X: Any, y: Any, sample_weight: Any, is_final: bool = False, **said: Any
    ) -> Unfinished:
        """``said`` are fields of `Stated`. A final fit expects no further rows."""
        self._check_parameters()
        rng, encoder = make_rng(self.random_state), self._encoder()
        if encoder and said.get("is_derived"):
            encoder = TableEncoder(use=[f"x{i}" for i in range(X.shape[1])])
        stated = self._stated(
            encoder=encoder,
            takes_tokens=self._takes_tokens,
            takes_unmeasured=self._takes_unmeasured,
            projection=partial(self._projection, rng=rng) if is_wide(X) else None,
            **said,
        )
        is_whole = is_given(stated.groups) or is_given(stated.time)
        source = source_of(stated.owner, X, y, sample_weight, is_wide(X), is_whole)
        with compiled.for_work(self._cells_per_row() * row_count(X)):
            data = prepare(source, None, stated)
        if self._is_tuned_by_subject:
            find_subjects(data)
        fitted = self._fitted_to(data, rng)
        self._check_fitted(fitted)
        seed, twin, data = (
            int(rng.integers(2**31)) if data.timed else 0,
            copy(self),
            data.detached(),
        )
        twin.__dict__.pop("_fitted", None)

        def finished() -> Fitted:
            with twin._on_device():
                whole = twin._with_records(fitted, data, seed)
                return whole.finalise_scores() if is_final else whole

        return Unfinished(fitted, finished)

    def _fitted_to(self, data: Dataset, rng: np.random.Generator) -> Fitted:
        """As far as its predictions need. `_with_records` does the rest."""
        batch, inputs, unmeasured = data.batch, data.inputs, data.unmeasured
        bounds = self._first_bounds(batch) if isinstance(data.targets, RealTargets) else None
        if bounds:
            bounds.check(batch.target_range, data.targets)
        if unmeasured:
            columns = range(data.targets.width)
            batches = (unmeasured.batch_of(batch, j, self._sample_size()) for j in columns)
            predictors = tuple(
                self._predictor_of(j, own, inputs, rng) for j, own in enumerate(batches)
            )
        else:
            predictors = self._first_predictors(batch, inputs, rng)
        for predictor in predictors:
            _ = predictor.read_out.posterior  # solve now, so that any failure belongs to this call
        if batch.grouped and batch.grouped.source == "stated":  # which may raise the penalty
            predictors = _by_group(predictors, data)
        return Fitted(
            **data.schema,
            frozen_on=batch.summary,
            predictors=predictors,
            settings=settings_of(self),
            profile=NO_PROFILE,
            remembered=batch.aged_summary if batch.forgetting != 1 else None,
            outside_rule=OutsideRule(open_columns=data.open_columns),
            bounds=bounds,
        )

    def _with_records(self, fitted: Fitted, data: Dataset, seed: int) -> Fitted:
        """With all that intervals, updates, monitoring and a model file need."""
        data = copy(data)
        find_subjects(data)
        summarise_targets(data)
        batch, predictors = data.batch, _by_group(fitted.predictors, data)
        complete, mixing = batch.sample, None
        if data.unmeasured:
            complete = data.unmeasured.measured(complete, *range(data.targets.width))
        if len(predictors) > 1 and len(complete):
            mixing = mixing_across(predictors, complete)
        keeps_rows = predictors[0].read_out.state.kernel is not None
        fitted = replace(
            fitted,
            **data.schema,
            predictors=predictors,
            profile=InputProfile.of(batch, data.inputs.spans, keeps_rows),
            mixing_across=mixing,
            unfamiliar_rule=None if data.stated.is_derived else ExtrapolationRule(),
        ).without_spare_rows()
        return replace(fitted, drift=self._drift(data, fitted, seed)) if data.timed else fitted

    def _for_trials(self) -> Self:
        """A quicker twin, for fits that only measure how errors grow with time."""
        return self

    def _drift(self, data: Dataset, fitted: Fitted, seed: int) -> Drift | None:
        assert data.timed is not None
        (rows, times), twin, rng = data.timed, self._for_trials(), np.random.default_rng(seed)
        at = np.arange(len(rows))
        if data.unmeasured:
            at = at[data.unmeasured.is_measured(rows, *range(data.targets.width))]
        if len(fitted.stored_rows):  # a kernel's cost is cubic in the rows
            at = at[smallest(position_keys(0, len(at)), _MOST_TRIAL_ROWS)]

        def fit(earlier: Rows) -> Fitted:
            some = data.restricted_to(earlier)
            return twin._with_records(twin._fitted_to(some, rng), some, seed)

        return drift_of(fit, rows[at], times[at], data.time_column)

    def _continued(self, X: Any, y: Any, sample_weight: Any, **said: Any) -> Fitted:
        old: Fitted = self._state
        self._refuse_changed_settings(old.settings, _FREE_BETWEEN_BATCHES)
        source = source_of(old.inputs.owner, X, y, sample_weight, bool(old.inputs.projection))
        has_own = self._takes_unmeasured and len(old.predictors) > 1
        data = prepare(source, old, self._stated(takes_unmeasured=has_own, **said))
        if data.is_empty:
            return changed(old, screen=data.screen)
        fitted = updated(old, data, self.block_size)
        self._check_fitted(fitted)
        return fitted


def _by_group(predictors: tuple[Predictor, ...], data: Dataset) -> tuple[Predictor, ...]:
    if not (grouped := data.batch.grouped):
        return predictors
    return tuple(
        calibrated_by_group(
            own, data.unmeasured.groups_of(grouped, j) if data.unmeasured else grouped
        )
        for j, own in enumerate(predictors)
    )

"""The fit sequence that every family shares: describe, freeze, accumulate, solve."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import starmap
from operator import add
from typing import Any, ClassVar, Self

import numpy as np

from stable_elm._numerics import devices
from stable_elm._numerics.arrays import Array, Rows, all_finite, read_only
from stable_elm._numerics.fingerprints import position_keys
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.products import strip_rows
from stable_elm._numerics.projection import Projection
from stable_elm._numerics.row_pass import BLOCK_SIZE, map_rows
from stable_elm._numerics.sampling import smallest
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm._runtime import compiled
from stable_elm._runtime.checks import RowError, check_flag, check_integer, check_number, make_rng
from stable_elm._runtime.estimator import Estimator, settings_of
from stable_elm._runtime.locks import lock_of
from stable_elm._runtime.state import Unfinished
from stable_elm._runtime.values import changed
from stable_elm.data.batch import Batch, NoRowsError
from stable_elm.data.cluster import dask_source, map_lazily
from stable_elm.data.domain.known_range import OutsideRule, warn_of_drift
from stable_elm.data.domain.profile import NO_PROFILE, InputProfile
from stable_elm.data.encoding.encoder import TableEncoder
from stable_elm.data.encoding.inputs import Inputs, feature_names_in, n_features_in
from stable_elm.data.ingest import (
    Targets,
    row_count,
    source_of,
)
from stable_elm.data.prepare import (
    Dataset,
    Stated,
    find_subjects,
    is_given,
    prepare,
    summarise_targets,
)
from stable_elm.data.targets import RealTargets
from stable_elm.io.frames import column_names, in_memory, is_dask, select_by_name
from stable_elm.io.sparse import WIDEST_EXPANDED, in_blocks, is_wide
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
_FREE_BETWEEN_BATCHES = ("block_size", "calibrate", "device", "drop_outliers", "threshold")


@dataclass(eq=False, repr=False, kw_only=True)
class BaseELM(Estimator):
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

    @property
    def _predicting_state(self) -> Fitted:
        """Enough for predictions, with any solve that was put off done on the model's device."""
        held = self._fitted if self.__sklearn_is_fitted__() else self._state
        fitted: Fitted = held.early if type(held) is Unfinished else held
        if getattr(self, "device", None):
            with self._on_device():
                _ = fitted.predictors[0].read_out.posterior
        return fitted

    @property
    def _solved_state(self) -> Fitted:
        return self._predicting_state and self._state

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
        batch, targets, predictors, bounds = data.batch, data.targets, old.predictors, old.bounds
        if not data.stated.is_derived:  # a plant names its own signals, when they leave their range
            warn_of_drift(old.inputs, old.frozen_on, batch.summary)
        if bounds:
            bounds.check(batch.target_range, targets)
            bounds = bounds.lifted(batch.target_range[0])
        if targets.width > old.targets.width:
            predictors = tuple(p.with_classes(targets) for p in predictors)
        if self.block_size != predictors[0].read_out.state.block_size:
            check_integer("block_size", self.block_size, 1)
            predictors = tuple(
                predictor.with_block_size(self.block_size) for predictor in predictors
            )

        def learned(target: int, predictor: Predictor) -> Predictor:
            with suppress(NoRowsError):
                rows = batch
                if data.unmeasured:
                    rows = data.unmeasured.batch_of(batch, target, self._sample_size())
                return predictor.learn(rows.shifted(-old.level.offset) if old.level else rows)
            return predictor

        remembered = None
        if batch.forgetting != 1 or old.remembered:
            remembered = (old.remembered or old.seen).faded(batch.fade).merge(batch.aged_summary)
        fitted = changed(
            old,
            **data.schema,
            predictors=tuple(starmap(learned, enumerate(predictors))),
            remembered=remembered,
            bounds=bounds,
            profile=old.profile.after(batch, old.inputs.spans),
        )
        self._check_fitted(fitted)
        return fitted

    def _apply(
        self, function: Callable[[Array, Any], tuple[Array, ...]], X: Any, is_joint: bool = False
    ) -> tuple[Any, ...]:
        """``function`` of the checked, encoded X and of its cells; lazily if X is on Dask."""
        fitted, device = self._predicting_state, getattr(self, "device", None)

        def checked(part: Any) -> tuple[Array, ...]:
            cells, encoded, *_ = fitted.inputs(part)
            fitted.known_range.warn_of(encoded)
            with devices.using(device):
                return tuple(map(refuse_overflow, function(encoded, cells)))

        if is_dask(X):  # the example also solves the model before it is sent
            return map_lazily(checked, X, examples=function(fitted.seen.mean[None], None))
        return checked(X) if is_joint else in_blocks(checked, X, bool(fitted.inputs.projection))

    def _scored(self, metric: Callable[..., Any], X: Any, y: Any, sample_weight: Any) -> float:
        """``metric`` of the predictions, with the targets matched by name and by partition."""
        names = self._predicting_state.targets.names

        def beside_truth(chunk: tuple[Any, ...], start: int = 0) -> list[tuple[Any, ...]]:
            rows, truth, weights = map(in_memory, chunk)
            if set(names or ()) <= set(column_names(truth) or ()):
                truth = select_by_name(truth, names, "y")
            return [(truth, self.predict(rows), weights)]

        if not is_dask(X):
            truth, predicted, weights = beside_truth((X, y, sample_weight))[0]
        else:
            parts = dask_source(X, y, sample_weight).fold(beside_truth, add, "Scoring") or []
            truth, predicted, weights = (
                None if pieces[0] is None else np.concatenate(pieces)
                for pieces in zip(*parts, strict=True)
            )
        return float(metric(truth, predicted, sample_weight=weights))

    def hidden_output(self, X: Any) -> Array:
        """Return H, one row per row of X. Direct links, if any, are the last columns."""
        layers = self._layers()

        def hidden(encoded: Array, _: Any) -> tuple[Array]:
            parts = [map_rows(layer, encoded, strip_rows(layer.width)) for layer in layers]
            return (parts[0] if len(parts) == 1 else np.hstack(parts),)

        return self._apply(hidden, X)[0]

    def outside_training(self, X: Any) -> Array:
        """Flag the rows on which the model would be extrapolating.

        A row is flagged if an input lies well outside its training range or where the model has
        forgotten its rows, if a category is new, if a cell is missing where none was, or if the
        model is less sure of it than of 99.5% of the training rows.
        """
        fitted: Fitted = self._state
        outside = fitted.outside()

        def flags(part: Any) -> tuple[Array]:
            encoded = fitted.inputs.read(part)
            return (outside(NUMPY, encoded.matrix)[0][:, 0] | encoded.is_novel,)

        if is_dask(X):
            return map_lazily(flags, X, (np.empty(0, bool),))[0]
        return in_blocks(flags, X, bool(fitted.inputs.projection))[0]

    @property
    def hidden_weights_(self) -> Any:
        """W, of shape (encoded inputs, units). It acts on the scaled inputs."""
        return read_only(self._hidden_weights()[:-1])

    @property
    def hidden_biases_(self) -> Any:
        """b, of shape (units,)."""
        return read_only(self._hidden_weights()[-1])

    def _hidden_weights(self) -> Array:
        if projection := self._state.inputs.projection:
            return projection.weights
        return np.hstack([layer.weights for layer in self._layers()])

    def _layers(self) -> list[Any]:
        return [predictor.read_out.state.layer for predictor in self._state.predictors]

    @property
    def n_hidden_(self) -> int:
        """Number of hidden units in use."""
        return sum(layer.n_units for layer in self._layers())

    @property
    def n_samples_seen_(self) -> int:
        """Rows learned, over ``fit`` and later calls of ``partial_fit``."""
        return int(self._predicting_state.seen.n_rows)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = self._encoder() is not None
        tags.target_tags.multi_output = tags.input_tags.sparse = True
        return tags


def _by_group(predictors: tuple[Predictor, ...], data: Dataset) -> tuple[Predictor, ...]:
    if not (grouped := data.batch.grouped):
        return predictors
    return tuple(
        calibrated_by_group(
            own, data.unmeasured.groups_of(grouped, j) if data.unmeasured else grouped
        )
        for j, own in enumerate(predictors)
    )


def refuse_overflow(result: Array) -> Array:
    if result.dtype.kind == "f" and not all_finite(result):
        row = np.argwhere(~np.isfinite(result))[0, 0]
        raise RowError("Row ", int(row), " of X is so extreme that its prediction overflows.")
    return result

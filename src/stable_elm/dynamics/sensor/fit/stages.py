"""The fit sequence of a soft sensor: windows and a regressor, chosen on contiguous blocks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.base import clone

from stable_elm._numerics.arrays import Array, root_mean_square
from stable_elm._numerics.scaling import standardised
from stable_elm._runtime.progress import advancing
from stable_elm._runtime.warnings import DataWarning, ModelWarning
from stable_elm.data.domain.repeats import run_lengths
from stable_elm.dynamics.bands import calibrated
from stable_elm.dynamics.fitted import FittedPlant, ResidualStats
from stable_elm.dynamics.lagged.fit.selection import LagChoices
from stable_elm.dynamics.records.prepare import (
    before_measurements,
    check_measured,
    flagged,
    unbroken,
)
from stable_elm.dynamics.records.record import Channels, Record
from stable_elm.dynamics.records.splits import N_FOLDS, Splits, Stretch
from stable_elm.dynamics.sensor.fit.search import found_windows
from stable_elm.dynamics.sensor.model import SensorModel, features_at, measured_times
from stable_elm.dynamics.sensor.windows import EDGES, Means, Window, bank, features_of
from stable_elm.dynamics.trial import Note, Trial, errs_less, held_out_runs, measured
from stable_elm.estimators._base.tasks import Regression
from stable_elm.estimators.auto_elm import AutoELMRegressor
from stable_elm.estimators.elm import ELMRegressor

_FEWEST_MEASURED, _FEWEST_FOR_UNITS, _MOST_SEARCHED = 12, 30, 1000
_USUAL_MAX_LAG, _USABLE_SHARE = 60, 0.75
_PENALTIES = 10.0 ** np.arange(-8, 2.1, 0.5)  # per row
# Of the held-out error. A curve makes the C export a hundred times as large.
_GAIN_OF_A_CURVE = 0.75
_CLEAR_GAIN, _STANDARD_ERRORS, _NO_SKILL = 0.9, 2.0, 0.95


@dataclass(frozen=True)
class _JoinedRecords:
    """The records end to end."""

    u: Array
    y: Array
    times: Array  # at which y was measured
    history: Array  # at each of them, the unbroken samples of u up to and including it

    @classmethod
    def of(cls, records: list[Record]) -> "_JoinedRecords":
        u, y = (np.vstack([getattr(record, name) for record in records]) for name in "uy")
        times = measured_times(y)
        return cls(u, y, times, np.concatenate([unbroken(record.u) for record in records])[times])

    def usable(self, windows: list[Window]) -> Array:
        return self.times[self.history >= max(window.stop for window in windows)]

    def blocks(self, folds: list[Array]) -> Splits:
        """Only the measurements in the folds are scored."""
        y, times = np.full(self.y.shape, np.nan), np.concatenate(folds)
        y[times] = self.y[times]
        return Splits(self.u, y, [Stretch(k, 0, at[0], at[-1] + 1) for k, at in enumerate(folds)])


@dataclass(frozen=True)
class _SensorCandidate:
    name: str
    windows: Callable[[int | None], list[Window]]  # found without this fold
    regressor: Callable[[Array, Array], Regression]  # not yet fitted to these rows

    @property
    def is_large(self) -> bool:
        return self.name.startswith("nonlinear")


def sensor_trial(
    estimator: Regression | None,
    choices: LagChoices,
    channels: Channels,
    records: list[Record],
    forgetting: float,
    seed: int,
) -> Trial:
    check_measured(records, channels)
    log = _JoinedRecords.of(records)
    every = _all_windows(log, choices)
    if len(times := log.usable(every)) < _FEWEST_MEASURED:
        raise ValueError(
            f"A soft sensor needs at least {_FEWEST_MEASURED} measured outputs, each with its "
            f"inputs' history, and there are {len(times)}."
        )
    folds = np.array_split(times, N_FOLDS)
    candidates = _candidates(log, every, folds, estimator, choices.inputs is None, seed)

    def fitted(candidate: _SensorCandidate, fold: int | None) -> SensorModel:
        windows, sizes = candidate.windows(fold), (channels.n_inputs, channels.n_outputs)
        at = log.usable(windows) if fold is None else _without(fold, folds)
        X, y = features_at(*(parts := features_of(windows, *sizes)), log.u, at), log.y[at]
        regressor = candidate.regressor(X, y)._fit_derived(X, y, forgetting if fold is None else 1)
        labels = tuple(channels.input_labels)
        return SensorModel(*sizes, parts[0], regressor, features=parts[1], labels=labels)

    blocks, runs = log.blocks(folds), []
    with advancing("Choosing windows", len(candidates)) as advance:
        for candidate in candidates:
            runs.append(list(held_out_runs(partial(fitted, candidate), blocks)))
            advance(1)
    errors, best = [measured([run.errors for run in by_fold]) / blocks.scale for by_fold in runs], 0
    for position, rival in enumerate(errors):
        first_curve = candidates[position].is_large and not candidates[best].is_large
        margin = _GAIN_OF_A_CURVE if first_curve else _CLEAR_GAIN
        best = position if errs_less(rival, errors[best], margin, _STANDARD_ERRORS) else best
    scores, chosen = list(map(root_mean_square, errors)), errors[best] * blocks.scale
    models: list[Any] = [run.model for run in runs[best]]
    deviations = np.vstack([m.deviations(log.u, at) for m, at in zip(models, folds, strict=True)])
    plant = replace(
        FittedPlant.of(fitted(candidates[best], None), channels, records, seed),
        residuals=ResidualStats.of(chosen, is_free_run=True),
        rivals=tuple(zip([candidate.name for candidate in candidates], scores, strict=True)),
    )
    in_deviations = chosen / np.maximum(deviations, 1e-12 * blocks.scale)
    plant = calibrated(plant, chosen, in_deviations, gaps=np.diff(times))
    notes = _notes(log, channels, plant.n_initial, scores[best])
    return Trial(_with_known_range(plant, log), notes=notes)


def _all_windows(log: _JoinedRecords, choices: LagChoices) -> list[Window]:
    """Back to 60 samples, or twice the time between measurements, if most have that history."""
    n_inputs = log.u.shape[1]
    if choices.inputs is not None:
        return [Window(c, lag, lag + 1) for c in range(n_inputs) for lag in choices.inputs]
    interval = np.median(np.diff(log.times)) if len(log.times) > 1 else 0
    histories = log.history[log.history > 0] if log.history.any() else [0]
    at_hand = np.quantile(histories, 1 - _USABLE_SHARE) - choices.dead_time
    most = max(min(max(_USUAL_MAX_LAG, 2 * interval), at_hand), 1)
    return bank(n_inputs, choices.dead_time, max(edge for edge in EDGES if edge <= most))


def _candidates(
    log: _JoinedRecords,
    every: list[Window],
    folds: list[Array],
    estimator: Regression | None,
    searches: bool,
    seed: int,
) -> list[_SensorCandidate]:
    """The plainest first, since a later one must do clearly better."""

    @cache
    def found(fold: int | None) -> list[Window]:
        times = _without(fold, folds)
        return found_windows(Means(log.u, times), standardised(log.y[times]), every) or every

    def ridge(X: Array, y: Array) -> Regression:
        return ELMRegressor(0, alpha=_penalty(X, y), direct_links=True, random_state=seed)

    def units(X: Array, y: Array) -> Regression:
        model = (
            AutoELMRegressor(target_bounds=(None, None)) if estimator is None else clone(estimator)
        )
        model.random_state = seed if model.random_state is None else model.random_state
        return model

    regressors = {"linear": ridge, "nonlinear": units}
    if estimator is not None:
        regressors = {type(estimator).__name__: units}
    elif sum(map(len, folds)) < _FEWEST_FOR_UNITS:
        del regressors["nonlinear"]
    choices: dict[str, Any] = {"all windows": lambda fold: every, "those found": found}
    return [
        _SensorCandidate(f"{kind} on {name}", windows, regressor)
        for kind, regressor in regressors.items()
        for name, windows in list(choices.items())[: 1 + searches]
    ]


def _without(fold: int | None, folds: list[Array]) -> Array:
    times = np.concatenate([block for number, block in enumerate(folds) if number != fold])
    return times[:: -(-len(times) // _MOST_SEARCHED)]


def _penalty(X: Array, y: Array) -> float:
    """By contiguous blocks, since neighbouring rows share their errors."""
    X, y, squares = standardised(X), standardised(y), np.zeros(len(_PENALTIES))
    for block in np.array_split(np.arange(len(X)), N_FOLDS):
        inputs, targets = (matrix - np.delete(matrix, block, 0).mean(axis=0) for matrix in (X, y))
        U, sizes, Vt = np.linalg.svd(np.delete(inputs, block, 0), full_matrices=False)
        gains = sizes / (sizes**2 + len(U) * _PENALTIES[:, None])
        coef = gains[:, :, None] * (U.T @ np.delete(targets, block, 0))
        squares += np.sum((inputs[block] @ Vt.T @ coef - targets[block]) ** 2, axis=(1, 2))
    return float(len(X) * _PENALTIES[np.argmin(squares)])


def _with_known_range(plant: FittedPlant, log: _JoinedRecords) -> FittedPlant:
    """That of the rows that it learned from, and so not of a trip in which nothing was measured.

    The measurements are a sample, so the outputs between them belong to the range too.
    """
    is_learned, u = before_measurements(log.y, plant.n_initial), log.u[-50 * _MOST_SEARCHED :]
    signals = np.hstack([log.y, log.u])[is_learned]
    known = replace(plant.envelope, low=np.fmin.reduce(signals), high=np.fmax.reduce(signals))
    y = plant.dynamics.run(u, np.full((min(plant.n_initial, len(u)), log.y.shape[1]), np.nan))
    y[run_lengths(is_learned[:, None])[-len(u) :, 0] * is_learned[-len(u) :] < plant.n_initial] = (
        np.nan
    )
    return replace(plant, envelope=known.including(np.hstack([y, u * np.nan])))


def _notes(log: _JoinedRecords, channels: Channels, depth: int, score: float) -> tuple[Note, ...]:
    notes: list[Note] = []
    if (is_missing := np.isnan(log.u)).any():
        text = (
            f"Gaps in {flagged(is_missing, channels.input_labels)} split the record. Of the "
            f"{len(log.times):,} measurements, {np.count_nonzero(log.history <= depth)} lack "
            "the history before them, and are not learned."
        )
        notes.append((text, DataWarning))
    if score > _NO_SKILL:
        text = (
            f"On held-out blocks the sensor errs by {score:.2f} standard deviations, which is no "
            "better than a constant. The inputs may not explain the output."
        )
        notes.append((text, ModelWarning))
    return tuple(notes)

"""The fit sequence of a soft sensor: windows and a regressor, chosen on contiguous blocks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import clone

from stable_elm._data.tails import stand_apart
from stable_elm._numerics.arrays import Array
from stable_elm._numerics.scaling import standardised
from stable_elm._runtime.checks import listing
from stable_elm._runtime.progress import advancing
from stable_elm._runtime.warnings import DataWarning, ModelWarning, suppress_warnings, warn
from stable_elm.estimators.auto_elm import AutoELMRegressor
from stable_elm.estimators.elm import ELMRegressor
from stable_elm.estimators.tasks import Regression
from stable_elm.narx.bands import band_deviation
from stable_elm.narx.gaps import bridged, check_measured, flagged, unbroken
from stable_elm.narx.held_out import N_FOLDS, correlation_time, relative_rmse
from stable_elm.narx.lags import Lags
from stable_elm.narx.records import Channels, Record
from stable_elm.narx.selection import LagChoices
from stable_elm.narx.sensor.fitted import Sensor, features_at, measured_times, tail_of
from stable_elm.narx.sensor.search import found_windows
from stable_elm.narx.sensor.windows import EDGES, Means, Window, bank, view_of
from stable_elm.narx.state import first_facts
from stable_elm.narx.trial import Note, Trial
from stable_elm.narx.usual import UsualErrors

_FEWEST_MEASURED, _FEWEST_FOR_UNITS, _MOST_SEARCHED = 12, 30, 1000
_USUAL_REACH, _USABLE_SHARE = 60, 0.75
_PENALTIES = 10.0 ** np.arange(-8, 2.1, 0.5)  # per row
_CLEAR_GAIN, _PLAIN_GAIN, _STANDARD_ERRORS, _NO_SKILL = 0.9, 0.6, 2.0, 0.95


@dataclass(frozen=True)
class _Log:
    """The records end to end."""

    u: Array
    y: Array
    times: Array  # at which y was measured
    history: Array  # at each of them, the unbroken samples of u up to and including it

    @classmethod
    def of(cls, channels: Channels, records: list[Record]) -> "_Log":
        u, y = (np.vstack([getattr(own, name) for own in records]) for name in "uy")
        times = measured_times(y, channels)
        if (is_wild := np.any([stand_apart(own) for own in y[times].T], axis=0)).any():
            warn(
                f"Left out the outputs at samples {listing(times[is_wild].tolist())}, which look "
                f"like gross errors: {listing(y[times[is_wild]].ravel().tolist())}. Check them.",
                DataWarning,
            )
            times = times[~is_wild]
        return cls(u, y, times, np.concatenate([unbroken(own.u) for own in records])[times])

    def usable(self, windows: list[Window]) -> Array:
        return self.times[self.history >= max(own.stop for own in windows)]

    def rows(self, windows: list[Window], times: Array) -> tuple[Array, Array]:
        lags, view = view_of(windows, self.u.shape[1], self.y.shape[1])
        return features_at(lags, view, self.u, times), self.y[times]


@dataclass(frozen=True)
class _Candidate:
    name: str
    windows: Callable[[int | None], list[Window]]  # found without this fold
    regressor: Callable[[Array, Array], Regression]  # not yet fitted to these rows


def sensor_trial(
    estimator: Regression | None,
    choices: LagChoices,
    channels: Channels,
    records: list[Record],
    forgetting: float,
    seed: int,
) -> Trial:
    check_measured(records, channels)
    records = [replace(own, u=bridged(own.u, channels.input_labels)) for own in records]
    log = _Log.of(channels, records)
    every = _all_windows(log, choices)
    if len(times := log.usable(every)) < _FEWEST_MEASURED:
        raise ValueError(
            f"A soft sensor needs at least {_FEWEST_MEASURED} measured outputs, each with its "
            f"inputs' history, and there are {len(times)}."
        )
    folds = np.array_split(times, N_FOLDS)
    candidates = _candidates(log, every, folds, estimator, choices.inputs is None, seed)
    with advancing("Choosing windows", N_FOLDS * len(candidates)) as advance:
        tried = [_held_out(own, log, folds, advance) for own in candidates]
    scale = np.where(np.ptp(log.y[times], axis=0) > 0, log.y[times].std(axis=0), 1.0)
    scores = [relative_rmse(errors, scale) for errors, _ in tried]
    best = 0
    for position, (errors, _) in enumerate(tried):
        best = position if _is_better(errors / scale, tried[best][0] / scale) else best

    windows, (errors, deviations) = candidates[best].windows(None), tried[best]
    X, y = log.rows(windows, log.usable(windows))
    regressor = candidates[best].regressor(X, y)._fit_derived(X, y, forgetting)
    lags, view = view_of(windows, channels.n_inputs, channels.n_outputs)
    facts = first_facts(channels, records, seed)
    facts["band_factor"] = band_deviation(errors / np.maximum(deviations, 1e-12 * scale))
    state = Sensor(
        **facts,
        lags=lags,
        view=view,
        estimator=regressor,
        tail=tail_of(records[-1], lags.depth),
        held_out_error=np.sqrt(np.mean(errors**2, axis=0)),
        usual=UsualErrors.of(errors, is_free_run=True),
        rivals=tuple(zip([own.name for own in candidates], scores, strict=True)),
    )
    return Trial(
        _with_outputs_between(state, log), None, [], notes=_notes(log, channels, lags, scores[best])
    )


def _all_windows(log: _Log, choices: LagChoices) -> list[Window]:
    """Back to 60 samples, or twice the time between measurements, if most have that history."""
    n_inputs = log.u.shape[1]
    if choices.inputs is not None:
        return [Window(c, lag, lag + 1) for c in range(n_inputs) for lag in choices.inputs]
    interval = np.median(np.diff(log.times)) if len(log.times) > 1 else 0
    histories = log.history[log.history > 0] if log.history.any() else [0]
    at_hand = np.quantile(histories, 1 - _USABLE_SHARE) - choices.dead_time
    most = max(min(max(_USUAL_REACH, 2 * interval), at_hand), 1)
    return bank(n_inputs, choices.dead_time, max(edge for edge in EDGES if edge <= most))


def _candidates(
    log: _Log,
    every: list[Window],
    folds: list[Array],
    estimator: Regression | None,
    searches: bool,
    seed: int,
) -> list[_Candidate]:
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
        _Candidate(f"{kind} on {name}", windows, regressor)
        for kind, regressor in regressors.items()
        for name, windows in list(choices.items())[: 1 + searches]
    ]


def _without(fold: int | None, folds: list[Array]) -> Array:
    times = np.concatenate([own for number, own in enumerate(folds) if number != fold])
    return times[:: -(-len(times) // _MOST_SEARCHED)]


def _held_out(
    candidate: _Candidate, log: _Log, folds: list[Array], advance: Callable[[float], None]
) -> tuple[Array, Array]:
    """Its errors, and the deviations that it expected of them."""
    errors, deviations = [], []
    for fold, times in enumerate(folds):
        windows = candidate.windows(fold)
        (X, y), (rows, truth) = (log.rows(windows, own) for own in (_without(fold, folds), times))
        with suppress_warnings(DataWarning, ModelWarning):
            fitted = candidate.regressor(X, y)._fit_derived(X, y)._state
        errors.append(truth - fitted.mean(rows))
        deviations.append(fitted.deviation(rows))
        advance(1)
    return np.vstack(errors), np.vstack(deviations)


def _is_better(errors: Array, plain: Array) -> bool:
    """A slow plant has few independent errors, so one lucky block must not decide."""
    own, others = (np.sum(each**2, axis=1) for each in (errors, plain))
    savings = (others - own)[:, None]
    n_independent = len(savings) / correlation_time(savings - savings.mean())
    is_sure = savings.mean() > _STANDARD_ERRORS * savings.std() / np.sqrt(n_independent)
    return bool(own.sum() < (_CLEAR_GAIN if is_sure else _PLAIN_GAIN) ** 2 * others.sum())


def _penalty(X: Array, y: Array) -> float:
    """By contiguous blocks, since neighbouring rows share their errors."""
    X, y, squares = standardised(X), standardised(y), np.zeros(len(_PENALTIES))
    for block in np.array_split(np.arange(len(X)), N_FOLDS):
        inputs, targets = (own - np.delete(own, block, 0).mean(axis=0) for own in (X, y))
        U, sizes, Vt = np.linalg.svd(np.delete(inputs, block, 0), full_matrices=False)
        gains = sizes / (sizes**2 + len(U) * _PENALTIES[:, None])
        coef = gains[:, :, None] * (U.T @ np.delete(targets, block, 0))
        squares += np.sum((inputs[block] @ Vt.T @ coef - targets[block]) ** 2, axis=(1, 2))
    return float(len(X) * _PENALTIES[np.argmin(squares)])


def _with_outputs_between(state: Sensor, log: _Log) -> Sensor:
    """The measurements are a sample, so the outputs between them belong to the known range too."""
    u = log.u[-50 * _MOST_SEARCHED :]
    y = state.run(u, np.full((min(state.n_initial, len(u)), log.y.shape[1]), np.nan))
    return replace(state, envelope=state.envelope.including(np.hstack([y, u])))


def _notes(log: _Log, channels: Channels, lags: Lags, score: float) -> tuple[Note, ...]:
    notes: list[Note] = []
    if (is_missing := np.isnan(log.u)).any():
        text = (
            f"Gaps in {flagged(is_missing, channels.input_labels)} split the record. Of the "
            f"{len(log.times):,} measurements, {np.count_nonzero(log.history <= lags.depth)} lack "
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

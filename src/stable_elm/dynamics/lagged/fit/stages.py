"""The fit sequence of a NARX model."""

from dataclasses import replace
from functools import cache
from itertools import takewhile
from typing import Any

import numpy as np
from sklearn.base import clone

from stable_elm._runtime.checks import listing
from stable_elm._runtime.warnings import DataWarning, ModelWarning
from stable_elm.dynamics.fitted import FittedPlant
from stable_elm.dynamics.lagged.fit.blocks import Blocks
from stable_elm.dynamics.lagged.fit.selection import N_UNITS, LagChoices, LagStructure, Selector
from stable_elm.dynamics.lagged.lags import Lags
from stable_elm.dynamics.lagged.model import LagModel, regression_rows
from stable_elm.dynamics.records.record import Channels, Record
from stable_elm.dynamics.records.splits import N_FOLDS, BlockedFolds
from stable_elm.dynamics.trial import Fit, Note, Trial, errs_less
from stable_elm.estimators._base.tasks import Regression
from stable_elm.estimators.elm import ELMRegressor

UNSTABLE: Note = (
    "The plant looks unstable, as if it was logged under feedback. The model is chosen for one "
    "step ahead: use predict, a stepper or --horizon, since a free run will diverge.",
    ModelWarning,
)
_FEWEST_TO_VALIDATE = 4 * N_FOLDS
_MOST_FOLD_ROWS, _SLOW_MODELS_SAMPLES = 12_000, 1000
_NEAR_HORIZONS, _NEAR_GAIN, _NEAR_SAMPLES = (1, 2, 4, 8, 16), 0.9, 500


def lagged_trial(
    estimator: Regression | None,
    choices: LagChoices,
    channels: Channels,
    records: list[Record],
    forgetting: float,
    seed: int,
    horizon: int | None = None,
) -> Trial:
    structure, can_validate = _structure(estimator, choices, records, seed, horizon)
    lags, notes = structure.lags, [UNSTABLE] * structure.is_unstable
    if short := [number for number, record in enumerate(records) if len(record.y) <= lags.depth]:
        text = (
            f"Records {listing(short)} are too short for lags up to {lags.depth}, so not learned."
        )
        notes.append((text, DataWarning))
    if estimator is None:
        width = lags.width(channels.n_inputs, channels.n_outputs)
        model = _default_estimator(structure, width, seed)
    else:
        model = clone(estimator)
        model.random_state = seed if model.random_state is None else model.random_state
    sizes = channels.n_inputs, channels.n_outputs
    dynamics = LagModel(*sizes, lags, _fitted(model, records, lags, forgetting))
    plant = FittedPlant.of(dynamics, channels, records, seed)
    quarters = BlockedFolds.of(records, lags.depth)
    if estimator is not None:  # each fold costs another fit, which may be slow
        quarters = quarters.at_most(_SLOW_MODELS_SAMPLES, [s.fold for s in quarters.stretches[-1:]])
    if not (can_validate and quarters.stretches):
        return Trial(plant, notes=tuple(notes))

    def without(regressor: Regression) -> Fit:
        return cache(
            lambda fold: replace(
                dynamics, estimator=_fitted_without(fold, regressor, quarters, lags)
            )
        )

    trial = Trial(plant, quarters, (without(model),), notes=tuple(notes))
    near = ELMRegressor(0, alpha=0.0, direct_links=True, random_state=seed)
    if estimator is None and not horizon and lags.outputs:
        far = replace(trial, splits=quarters.at_most(_NEAR_SAMPLES))
        if near_horizon := _near_horizon(far, replace(far, fits=(without(near),))):
            near_estimator = _fitted(near, records, lags, forgetting)
            dynamics = replace(dynamics, near_estimator=near_estimator, near_horizon=near_horizon)
            trial = replace(trial, plant=replace(plant, dynamics=dynamics))
    return trial


def _near_horizon(far: Trial, near: Trial) -> int:
    """The penalty that steadies a free run blunts the first steps, where least squares is best."""
    gaining = takewhile(
        lambda h: errs_less(near.errors(h), far.errors(h), _NEAR_GAIN), _NEAR_HORIZONS
    )
    return max(gaining, default=0)


def _structure(
    estimator: Regression | None,
    choices: LagChoices,
    records: list[Record],
    seed: int,
    horizon: int | None,
) -> tuple[LagStructure, bool]:
    """And whether there are samples enough to hold some out."""
    lengths = [len(record.y) for record in records]
    orders = choices.orders(lengths, records[0].u.shape[1] + records[0].y.shape[1])
    least, depth = (choices.lags(order, order).depth for order in (1, orders[-1]))
    for number, length in enumerate(lengths):
        if length <= least:
            raise ValueError(
                f"Record {number} has {length} samples, too few for lags up to {least}."
            )
    is_open = choices.outputs is None or choices.inputs is None
    judged = [record for record in records if len(record.y) > depth]
    can_validate = sum(len(record.y) - depth for record in judged) >= _FEWEST_TO_VALIDATE
    if is_open and not can_validate:
        raise ValueError(
            f"{sum(lengths)} samples are too few to choose lags. Give NARX its output_lags and "
            "input_lags."
        )
    if not (can_validate and (is_open or estimator is None)):
        return LagStructure(choices.lags(1, 1), gain=None), can_validate
    linear_only = estimator is not None and (
        getattr(estimator, "activation", None) == "linear"
        or getattr(estimator, "n_hidden", None) == 0
    )
    selector = Selector(Blocks.of(judged, depth), choices, orders, seed, horizon)
    return selector.select(linear_only), True


def _default_estimator(structure: LagStructure, width: int, seed: int) -> ELMRegressor:
    shared: dict[str, Any] = {
        "alpha": structure.penalty,
        "direct_links": True,
        "random_state": seed,
    }
    if structure.gain is None:
        return ELMRegressor(0, **shared)
    scale = float(structure.gain / np.sqrt(width))
    return ELMRegressor(N_UNITS, activation="tanh", weight_scale=scale, bias_scale=1.0, **shared)


def _fitted(model: Regression, records: list[Record], lags: Lags, forgetting: float) -> Regression:
    return clone(model)._fit_derived(*regression_rows(records, lags), forgetting)


def refitted(model: Any, record: Record) -> LagModel:
    """The same structure, learned from this record alone."""
    return replace(model, estimator=_fitted(model.estimator, [record], model.lags, 1.0))


def _fitted_without(fold: int, model: Regression, folds: BlockedFolds, lags: Lags) -> Regression:
    times = np.concatenate(
        [np.arange(record.start + lags.depth, record.stop) for record in folds.records]
    )
    others = times[folds.fold_of[times] != fold]
    times = np.sort(
        np.random.default_rng(0).permutation(others if len(others) > 1 else times)[:_MOST_FOLD_ROWS]
    )
    return clone(model)._fit_derived(lags.regressors(folds.u, folds.y, times), folds.y[times])

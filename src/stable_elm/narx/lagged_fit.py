"""The fit sequence of a NARX model."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import clone

from stable_elm._runtime.checks import listing
from stable_elm._runtime.warnings import DataWarning, ModelWarning, suppress_warnings
from stable_elm.estimators.elm import ELMRegressor
from stable_elm.estimators.tasks import Regression
from stable_elm.narx.blocks import Blocks
from stable_elm.narx.held_out import N_FOLDS, Folds
from stable_elm.narx.lagged import Lagged, regression_rows
from stable_elm.narx.lags import Lags
from stable_elm.narx.records import Channels, Record
from stable_elm.narx.selection import N_UNITS, LagChoices, Selector, Structure
from stable_elm.narx.state import first_facts
from stable_elm.narx.trial import Note, Trial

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
    facts = first_facts(channels, records, seed)
    structure, can_validate = _structure(estimator, choices, records, seed, horizon)
    lags, notes = structure.lags, [UNSTABLE] * structure.is_unstable
    if short := [number for number, own in enumerate(records) if len(own.y) <= lags.depth]:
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
    fitted = _fitted(model, records, lags, forgetting)
    state = Lagged(**facts, lags=lags, estimator=fitted, tail=records[-1].last(lags.depth))
    folds = Folds.of(records, lags.depth)
    if estimator is not None:  # each fold costs another fit, which may be slow
        folds = folds.at_most(_SLOW_MODELS_SAMPLES, [own.fold for own in folds.stretches[-1:]])
    if not (can_validate and folds.stretches):
        return Trial(state, None, [], notes=tuple(notes))

    @cache
    def without(fold: int) -> Lagged:
        return replace(state, estimator=_fitted_without(fold, model, folds, lags))

    if estimator is not None or horizon or not lags.outputs:
        return Trial(state, folds, [without], notes=tuple(notes))
    near = ELMRegressor(0, alpha=0.0, direct_links=True, random_state=seed)
    nears = [_fitted_without(fold, near, folds, lags) for fold in range(N_FOLDS)]
    short_folds = folds.at_most(_NEAR_SAMPLES)
    rivals = without, lambda fold: replace(state, estimator=nears[fold])
    if reach := _reach(*(Trial(state, short_folds, [own]) for own in rivals)):
        state = replace(state, near_estimator=_fitted(near, records, lags, forgetting), reach=reach)
    return Trial(state, folds, [without], notes=tuple(notes))


def _reach(far: Trial, near: Trial) -> int:
    """The penalty that steadies a free run blunts the first steps, where least squares is best."""
    reach = 0
    for horizon in _NEAR_HORIZONS:
        if not near.score(horizon) < _NEAR_GAIN * far.score(horizon):
            break
        reach = horizon
    return reach


def _structure(
    estimator: Regression | None,
    choices: LagChoices,
    records: list[Record],
    seed: int,
    horizon: int | None,
) -> tuple[Structure, bool]:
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
            f"{sum(lengths)} samples are too few to choose lags. Give output_lags and input_lags."
        )
    if not (can_validate and (is_open or estimator is None)):
        return Structure(choices.lags(1, 1), gain=None), can_validate
    linear_only = estimator is not None and (
        getattr(estimator, "activation", None) == "linear"
        or getattr(estimator, "n_hidden", None) == 0
    )
    selector = Selector(Blocks.of(judged, depth), choices, orders, seed, horizon)
    return selector.select(linear_only), True


def _default_estimator(structure: Structure, width: int, seed: int) -> ELMRegressor:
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


def refitted(state: Lagged, record: Record) -> Lagged:
    """The same structure, learned from this record alone."""
    return replace(state, estimator=_fitted(state.estimator, [record], state.lags, 1.0))


def _fitted_without(fold: int, model: Regression, folds: Folds, lags: Lags) -> Regression:
    times = np.concatenate([np.arange(own.start + lags.depth, own.stop) for own in folds.records])
    others = times[folds.fold_of[times] != fold]
    times = np.sort(
        np.random.default_rng(0).permutation(others if len(others) > 1 else times)[:_MOST_FOLD_ROWS]
    )
    with suppress_warnings(DataWarning, ModelWarning):
        return clone(model)._fit_derived(lags.regressors(folds.u, folds.y, times), folds.y[times])

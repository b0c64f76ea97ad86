"""A regressor's level, moved by a few measurements on the scale on which it learned."""

from dataclasses import replace

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY
from stable_elm.models.calibration.bias_filter import BiasFilter, without_absurd
from stable_elm.models.fitted import Fitted


def with_offset(fitted: Fitted, X: Array, Y: Array, weights: Array, forgetting: float) -> Fitted:
    """``X`` is encoded, and NaN in ``Y`` means "not measured"."""
    Y = np.where(weights[:, None] > 0, Y, np.nan)
    if fitted.bounds:
        fitted.bounds.check(np.array([np.fmin.reduce(Y), np.fmax.reduce(Y)]), fitted.targets)
    Y = fitted.screen.without_codes(without_absurd(Y, fitted.mean(X), target_ranges(fitted)))
    fitted = replace(fitted, bounds=fitted.bounds and fitted.bounds.lifted(np.fmin.reduce(Y)))
    level, predicted = fitted.level or BiasFilter(np.zeros(fitted.targets.width)), fitted.mean(X)
    errors, deviations = Y - predicted, fitted.deviation(X)
    warps = [predictor.output.warp for predictor in fitted.predictors]
    for j, (predictor, warp) in enumerate(zip(fitted.predictors, warps, strict=True)):
        if warp:
            mean, variance = predictor.mean_and_variance(NUMPY, X)
            scale = predictor.scale(NUMPY, X, mean, variance) * predictor.score_deviation
            own = warp(Y[:, j] - level.offset[j]) - mean[:, 0]
            errors[:, j] = np.where(errors[:, j] == 0, 0, own)  # both may rest on a bound
            deviations[:, j] = scale[:, 0]
    if level.unit is None:
        level = BiasFilter.untrained(level.offset, np.median(deviations, axis=0))
    shares = np.maximum(weights / weights.mean(), 1e-12)[:, None]
    extra_noise = np.maximum((deviations / level.unit) ** 2 / shares - 1, 0)
    level, shift = level.after(errors, extra_noise, forgetting, is_at_once=True)
    predictors = list(fitted.predictors)
    for j, warp in enumerate(warps):
        if warp:
            moved = replace(warp, shift=warp.shift + float(shift[j]))
            output = replace(predictors[j].output, warp=moved)
            predictors[j], shift[j] = replace(predictors[j], output=output), 0
    level = replace(level, offset=level.offset + shift)
    return replace(fitted, predictors=tuple(predictors), level=level)


def target_ranges(fitted: Fitted) -> Array:
    targets = fitted.screen.targets
    return targets.high - targets.low if targets else np.zeros(fitted.targets.width)


def usual_offset(fitted: Fitted) -> Array | None:
    """What the level's moves add to the prediction at the mean input."""
    if not fitted.level:
        return None
    offset = fitted.level.offset.copy()
    for j, predictor in enumerate(fitted.predictors):
        if warp := predictor.output.warp:
            z = predictor.mean_and_variance(NUMPY, fitted.seen.mean[None])[0]
            offset[j] += (warp.mean(NUMPY, z) - warp.mean(NUMPY, z - warp.shift)).item()
    return offset

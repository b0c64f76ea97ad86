"""Choosing the linear model's likelihood, and its share of the answer, by held-out loss."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import kl_div

from stable_elm._numerics.arrays import Array, Rows, whole_columns
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.sampling import shuffled_positions, subsample
from stable_elm._numerics.scaling import standardised
from stable_elm._runtime.threads import map_threads
from stable_elm.models.auto.fit.settings import AutoSettings
from stable_elm.models.auto.model import AutoPredictor
from stable_elm.models.calibration.held_out import HeldOut
from stable_elm.models.kernels.auto import AutoKernel
from stable_elm.models.kernels.nystrom import InducingFeatures
from stable_elm.models.solvers.glm import GlmPosterior, GlmProblem, Likelihood, fit_glm, out_of_fold
from stable_elm.models.terms.design_matrix import DesignMatrix
from stable_elm.models.terms.random_effects import keys_of
from stable_elm.models.terms.stack import LEAST_CHANCE, LinearModel, Stack

_FEWEST_ROWS, _MOST_INPUTS, _MOST_CLASSES = 100, 1500, 12
_N_FEATURES, _N_CANDIDATES, _N_FOLDS = 300, 1000, 16
_WITHIN_REACH = 1.3  # times the kernel's loss; a line that is further off gets no features
_LEAST_SKEW = 1.0
_SHARES = np.linspace(0.3, 1, 8)  # a smaller share is not worth a second model
_GAIN = 0.998
_LOG_MARGIN, _LEAST_MEAN = 0.5, 0.002


def with_stack(
    predictor: AutoPredictor, kernel: AutoKernel, rows: Rows, scored: Array, settings: AutoSettings
) -> AutoPredictor:
    """``rows`` have the user's targets, and ``scored`` are the inputs of the held-out ones."""
    warp, n_targets = kernel.layer.warp, rows.Y.shape[1]
    is_sparse = bool(settings.token_spans)
    if (
        len(rows) < _FEWEST_ROWS
        or len(warp.after.scale) > _MOST_INPUTS
        or not np.ptp(rows.Y, axis=0).all()
        or (n_targets > _MOST_CLASSES and not is_sparse)
    ):
        return predictor
    held_out = predictor.read_out.held_out
    link = predictor.link(tuple(range(n_targets))) if settings.is_classes else None
    families = _families(rows, settings.is_classes)
    loss = partial(_loss, held_out, predictor, families[0])
    own = loss(link(held_out.means) if link else held_out.means)
    best, least = None, _GAIN * own
    for family in families:
        links = DesignMatrix.of(warp, rows.X, settings.token_spans, family.link == "identity")
        model, left_out = _fitted(links, family, rows, settings)
        keys = keys_of(rows.X, (predictor.warp(rows.Y) if predictor.warp else rows.Y)[:, :1])
        stacks = [Stack(model, 1.0, predictor.warp, link, keys, left_out)]
        plain = loss(stacks[0].corrected_held_out(held_out, scored).means)
        if link or is_sparse or plain < own * (1 if family.link == "identity" else _WITHIN_REACH):
            features = _features(kernel, rows, int(_N_FEATURES / max(n_targets - 1, 1) ** 0.5))
            model, left_out = _fitted(replace(links, features=features), family, rows, settings)
            stacks.append(replace(stacks[0], model=model, left_out=left_out))
        for stack in stacks:
            is_scored = np.isin(keys, keys_of(scored, held_out.targets[:, :1]))
            stack = replace(stack, keys=keys[is_scored], left_out=stack.left_out[is_scored])
            trials = [replace(stack, share=share) for share in _SHARES.tolist()]
            means = (trial.corrected_held_out(held_out, scored).means for trial in trials)
            losses = np.array(list(map(loss, means)))
            if losses.min() < least:  # a later, larger model must gain as much again
                best, least = trials[np.argmin(losses)], _GAIN * losses.min()
    return predictor.stacked(best, scored) if best else predictor


def _families(rows: Rows, is_classes: bool) -> list[Likelihood]:
    """Counts vary as their mean does, and amounts somewhat more (Tweedie's family)."""
    if is_classes:
        return [Likelihood("logit")]
    if rows.Y.min() < 0 or np.mean(standardised(rows.Y) ** 3) < _LEAST_SKEW:
        return [Likelihood("identity")]
    return [Likelihood("log", 1.0 if whole_columns(rows.Y)[0] else 1.5), Likelihood("identity")]


def _features(kernel: AutoKernel, rows: Rows, n_features: int) -> InducingFeatures:
    return InducingFeatures.select(kernel, subsample(rows, _N_CANDIDATES).X, n_features, 1e-6)


def _fitted(
    links: DesignMatrix, family: Likelihood, rows: Rows, settings: AutoSettings
) -> tuple[LinearModel, Array]:
    """With each row's linear predictor from the other folds."""
    unit, Y = float(rows.weights.mean()), rows.Y[:, : 1 if rows.Y.shape[1] == 2 else None]
    centre = float(Y.mean()) if family.link == "identity" else 0.0
    scale = float({"identity": Y.std(), "log": Y.mean(), "logit": 1}[family.link])
    design, groups = links.design(rows.X), links.groups(settings.penalty_groups)
    folds = shuffled_positions(len(rows)) % _N_FOLDS

    def solved(y: Array) -> tuple[GlmPosterior, Array]:
        problem = GlmProblem(design, (y - centre) / scale, rows.weights[:, None] / unit, family)
        posterior = fit_glm(problem, groups)
        return posterior, out_of_fold(problem, posterior, folds)

    posteriors, left_out = zip(*map_threads(solved, list(Y.T)), strict=True)
    highest = float(design.times(posteriors[0].coef[:, None]).max()) + _LOG_MARGIN
    return LinearModel(links, family, posteriors, centre, scale, highest, unit), np.transpose(
        left_out
    )


def _loss(held_out: HeldOut, predictor: AutoPredictor, family: Likelihood, means: Array) -> float:
    """Log loss, or the squared error in the user's units.

    For a long tail it is Poisson's deviance, in which a few large values do not decide alone.
    """
    if family.link == "logit":
        losses = -np.log(np.sum(means * held_out.targets, axis=1) + LEAST_CHANCE)
        return float(np.average(losses, weights=held_out.weights))
    y = predictor.in_user_units(NUMPY, held_out.targets)[:, 0]
    mean = predictor.mean_in_user_units(NUMPY, means)[:, 0]
    losses = (y - mean) ** 2
    if family.link == "log":
        losses = kl_div(np.maximum(y, 0), np.maximum(mean, _LEAST_MEAN * y.mean()))
    return float(np.average(losses, weights=held_out.weights))

"""The fit sequence of transfer functions with a disturbance model."""

from dataclasses import replace
from functools import cache

import numpy as np

from stable_elm._numerics.arrays import Array, root_mean_square
from stable_elm._numerics.scaling import Scaling
from stable_elm._runtime.progress import advancing
from stable_elm._runtime.warnings import ModelWarning
from stable_elm.dynamics.fitted import FittedPlant
from stable_elm.dynamics.paths import PathPrior
from stable_elm.dynamics.records.feedback import count_of, instant_effects
from stable_elm.dynamics.records.record import Channels, Record, longest
from stable_elm.dynamics.records.splits import BlockedFolds, scale_of
from stable_elm.dynamics.residual_tests import failed, residual_tests
from stable_elm.dynamics.transfer.equation import Equation
from stable_elm.dynamics.transfer.fit.structure import N_STEPS, Identification, Structure
from stable_elm.dynamics.transfer.model import TransferModel
from stable_elm.dynamics.transfer.prediction_error import EquationFit, Samples
from stable_elm.dynamics.transfer.realisation import Drive, first_belief
from stable_elm.dynamics.trial import Note, Trial

_MOST_SAMPLED, _MOST_FITTED, _MOST_RECORDS = 4000, 20_000, 12
_STEPS_WITHOUT_A_FOLD = 5
_EXACT, _LEVEL_DRIFT = 1e-6, 0.05


def transfer_trial(
    channels: Channels,
    records: list[Record],
    stated: list[list[PathPrior]],
    seed: int,
    may_curve: bool = True,
) -> Trial:
    folds, record = BlockedFolds.of(records), longest(records)
    inputs, outputs = (Scaling(s.mean(axis=0), scale_of(s)) for s in (folds.u, folds.y))
    u, y, ones = inputs(folds.u), outputs(_dithered(folds.y)), np.ones(len(folds.y))
    priors = [
        [replace(known, is_instant=bool(flag)) for known, flag in zip(*row, strict=True)]
        for row in zip(stated, instant_effects(record), strict=True)
    ]

    def samples(output: int, spans: list[slice], weights: Array) -> list[Samples]:
        """The model takes the level of the latest."""
        return [Samples(u[at], y[at, output], weights[at], at is not spans[-1]) for at in spans]

    sampled, fitted = _spans(folds, _MOST_SAMPLED), _spans(folds, _MOST_FITTED)
    structures, fits = [], []
    with advancing("Fitting transfer functions", channels.n_outputs) as advance:
        for i, known in enumerate(priors):
            structures.append(
                Identification(samples(i, sampled, ones), known, seed).best(may_curve)
            )
            fit = structures[-1].fit
            fits.append(
                EquationFit(fit.equation, samples(i, fitted, ones), fit.prior)
                .improved(N_STEPS)
                .rescaled()
            )
            advance(1)

    equations = tuple(map(_with_level_spread, fits))
    drive, depth = Drive.of(equations, inputs), max(equation.depth for equation in equations)
    model = TransferModel(
        channels.n_inputs,
        channels.n_outputs,
        inputs,
        outputs,
        equations,
        drive.oldest_lags(channels.n_inputs),
        *first_belief(equations, drive.of_record(record.u[:_MOST_FITTED], depth)),
        tuple(EquationFit(fit.equation, fit.records).as_prior() for fit in fits),  # untied
        record.last(0),
        np.empty(0),
    )

    @cache
    def without(fold: int) -> TransferModel:
        weights = 1.0 * (folds.fold_of != fold)
        refits = (
            EquationFit(equations[i], samples(i, fitted, weights), fit.prior)
            for i, fit in enumerate(fits)
        )
        return replace(
            model, equations=tuple(f.improved(_STEPS_WITHOUT_A_FOLD).equation for f in refits)
        )

    effects = [
        [effect.scaled(top / bottom) for effect, bottom in zip(s.probed, inputs.scale, strict=True)]
        for s, top in zip(structures, outputs.scale, strict=True)
    ]
    return Trial(
        FittedPlant.of(model, channels, records, seed),
        BlockedFolds.of(records, model.n_initial),
        (without,),
        notes=_contradictions(structures, channels),
        paths=priors,
        effects=effects if model.is_linear else None,
        leaves_nothing=all(_leaves_nothing(fit, channels) for fit in fits),
    )


def _dithered(y: Array) -> Array:
    """A coarsely rounded output mostly stands and then jumps, which passes for a random walk.

    White noise of one count makes its rounding errors white too.
    """
    counts = [count_of(column) * (np.median(abs(np.diff(column))) == 0) for column in y.T]
    return y + counts * np.random.default_rng(0).uniform(-0.5, 0.5, y.shape)


def _with_level_spread(fit: EquationFit) -> Equation:
    """Records that stood at different levels say that the next one will too.

    An integrator's level is let drift a little, or its filter would in time stop following it.
    """
    if fit.equation.integrates:
        return replace(fit.equation, level_spread=_LEVEL_DRIFT * fit.equation.deviation)
    levels = [part.own_level for part in fit.parts if part.samples.has_own_level] or [0]
    return replace(fit.equation, level_spread=root_mean_square(np.array(levels, float)))


def _leaves_nothing(fit: EquationFit, channels: Channels) -> bool:
    """Dynamics that a model misses fail a test, or leave a smooth noise of higher order."""
    equation, part = fit.equation, max(fit.parts, key=lambda part: len(part.times))
    if equation.noise_order > 1 or equation.deviation < _EXACT or not equation.is_linear:
        return False
    u, y = part.samples.u[part.times], part.samples.y[part.times, None]
    one = replace(channels, output_names=None, n_outputs=1)
    return not failed(residual_tests(u, y, part.innovations[:, None], one), channels.n_outputs)


def _contradictions(structures: list[Structure], channels: Channels) -> tuple[Note, ...]:
    return tuple(
        (
            f"The record contradicts the stated sign of {output}:{source}, so that path has no "
            f"effect in the model.",
            ModelWarning,
        )
        for output, structure in zip(channels.output_labels, structures, strict=True)
        for source, effect in zip(channels.input_labels, structure.effects, strict=True)
        if not effect.is_kept.any()
    )


def _spans(folds: BlockedFolds, most: int) -> list[slice]:
    """In order, the liveliest stretch of each of the longest records: about ``most`` in all."""
    spans = sorted(folds.records, key=lambda span: span.start - span.stop)[:_MOST_RECORDS]
    share = min(most / sum(span.stop - span.start for span in spans), 1)
    kept = []
    for span in sorted(spans, key=lambda span: span.start):
        n = int(share * (span.stop - span.start))
        starts = np.unique(np.linspace(span.start, span.stop - n, 12, dtype=int))
        spreads = [np.std(folds.u[start : start + n], axis=0) for start in starts]
        start = starts[np.argmax(np.log(np.array(spreads) + 1e-300).sum(axis=1))]
        kept.append(slice(start, start + n))
    return [span for span in kept if span.stop > span.start + 2]

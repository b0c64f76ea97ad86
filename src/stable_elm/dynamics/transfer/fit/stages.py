"""The fit sequence of transfer functions with a disturbance model."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Array, root_mean_square
from stable_elm._numerics.scaling import Scaling
from stable_elm._runtime.progress import advancing
from stable_elm.dynamics.base import Dynamics
from stable_elm.dynamics.fitted import FittedPlant
from stable_elm.dynamics.lagged.fit.selection import POOR_FREE_RUN
from stable_elm.dynamics.records.record import Channels, Record, longest
from stable_elm.dynamics.records.splits import BlockedFolds, Splits, scale_of
from stable_elm.dynamics.residual_tests import failed, residual_tests
from stable_elm.dynamics.transfer.fit.search import StructureSearch, with_unbiased_pole
from stable_elm.dynamics.transfer.model import TransferModel
from stable_elm.dynamics.transfer.prediction_error import EquationFit, Samples
from stable_elm.dynamics.transfer.realisation import Drive, first_belief
from stable_elm.dynamics.trial import Trial, errs_less

_MOST_SEARCHED, _MOST_FITTED, _MOST_RECORDS = 3000, 20_000, 12
_N_STEPS = 20
# Of the free-run error. What passes every test for a disturbance is one, unless most of it goes.
_GAIN_OVER_ADEQUATE, _GAIN = 0.6, 0.9
_PROBED_SAMPLES, _EXACT = 100, 1e-6


@dataclass(frozen=True)
class TransferFit:
    trial: Trial
    is_adequate: bool  # whether its residuals pass every test

    @classmethod
    def of(
        cls, channels: Channels, records: list[Record], seed: int, may_curve: bool
    ) -> "TransferFit":
        quarters = BlockedFolds.of(records)
        inputs, outputs = (Scaling(s.mean(axis=0), scale_of(s)) for s in (quarters.u, quarters.y))
        u, y = inputs(quarters.u), outputs(quarters.y)

        def samples(output: int, most: int, weights: Array) -> list[Samples]:
            return [Samples(u[at], y[at, output], weights[at]) for at in _spans(quarters, most)]

        def of_all(fit: EquationFit, output: int, weights: Array) -> EquationFit:
            return EquationFit(fit.equation, samples(output, _MOST_FITTED, weights)).improved(
                _N_STEPS
            )

        ones, every = np.ones(len(y)), range(channels.n_outputs)
        searches = [
            StructureSearch(samples(i, _MOST_SEARCHED, ones), may_curve=may_curve) for i in every
        ]
        with advancing("Fitting transfer functions", None):
            fits = [
                with_unbiased_pole(of_all(_best(search), i, ones))
                for i, search in enumerate(searches)
            ]

        equations, record = tuple(fit.equation for fit in fits), longest(records)
        drive, depth = Drive.of(equations, inputs), max(equation.depth for equation in equations)
        belief = first_belief(equations, drive.of_record(record.u[:_MOST_FITTED], depth))
        sizes, priors = (channels.n_inputs, channels.n_outputs), [fit.as_prior() for fit in fits]
        nothing_open = record.last(0), np.empty(0)
        model = TransferModel(
            *sizes, inputs, outputs, equations, *belief, tuple(priors), *nothing_open
        )

        @cache
        def without(fold: int) -> TransferModel:
            refits = (of_all(fits[i], i, 1.0 * (quarters.fold_of != fold)) for i in every)
            return replace(model, equations=tuple(fit.equation for fit in refits))

        plant = FittedPlant.of(model, channels, records, seed)
        splits = BlockedFolds.of(records, model.n_initial)
        trial = Trial(plant, splits, (without,))
        tests = residual_tests(*_longest_part(fits), channels)
        return cls(trial, not failed(tests))

    @property
    def _model(self) -> Any:
        return self.trial.plant.dynamics

    @property
    def leaves_nothing(self) -> bool:
        """Dynamics that a model misses leave a smooth error, which needs a higher noise order."""
        equations = self._model.equations
        is_plain = all(e.noise_order <= 1 and e.deviation > _EXACT for e in equations)
        return self.is_adequate and is_plain and self.has_disturbance and self._model.is_linear

    @property
    def has_disturbance(self) -> bool:
        return any(equation.noise_order for equation in self._model.equations)

    def is_preferred_to(self, rival: Trial, horizon: int | None) -> bool:
        """A fit to the simulation error learns a disturbance, so a small gain is no proof."""
        if not (self.trial.splits and self.trial.splits.stretches and rival.splits):
            return False
        splits = max(rival.splits, self.trial.splits, key=lambda splits: splits.n_measured)
        mine, rival = self.trial.on(splits), rival.on(splits)
        if not self.has_disturbance:  # then both were fitted to the simulation error
            return errs_less(mine.errors(horizon), rival.errors(horizon), _GAIN)
        errors, of_rival = mine.errors(horizon), rival.errors(horizon)
        if self.is_adequate:
            is_beaten = errs_less(of_rival, errors, _GAIN_OVER_ADEQUATE)
            return not is_beaten or self._is_opposed_by(rival.plant.dynamics, splits)
        # Where the rival runs true there is little disturbance, and the free run decides.
        is_clean = root_mean_square(of_rival) < POOR_FREE_RUN
        is_worse = root_mean_square(errors) > root_mean_square(of_rival)
        if (is_clean and is_worse) or errs_less(of_rival, errors, _GAIN):
            return False
        return errs_less(self._whitened(mine), self._whitened(rival), _GAIN)

    def _whitened(self, trial: Trial) -> Array:
        pairs = zip(self._model.equations, trial.errors(None).T, strict=True)
        return np.column_stack([equation.whitened(errors) for equation, errors in pairs])

    def _is_opposed_by(self, rival: Dynamics, splits: Splits) -> bool:
        """Under feedback a rival may imitate the controller, whose answer to a step is reversed."""
        u, y, n = splits.samples(max(splits.stretches, key=lambda s: s.stop - s.start))
        u, moves = u[: n + _PROBED_SAMPLES], 0.1 * np.diag(splits.u.std(axis=0))
        is_later = np.arange(len(u))[:, None] >= n
        with np.errstate(all="ignore"):
            mine, other = (
                np.array([m.run(u + is_later * move, y[:n]) - m.run(u, y[:n]) for move in moves])
                for m in (self._model, rival)
            )
        return bool(np.sum(mine * other / splits.scale**2) < 0)


def _best(search: StructureSearch) -> EquationFit:
    """An input may act within its own sample, unless that is against its later effect.

    That would be a controller's answer to the output.
    """
    delayed = search.best()
    instant = replace(search, least_delay=0).grown(delayed)
    for later, now in zip(delayed.equation.paths, instant.equation.paths, strict=True):
        if now.delay == 0 and len(now.b) and now.b[0] * later.b.sum() < 0:
            return delayed
    return instant


def _spans(quarters: BlockedFolds, most: int) -> list[slice]:
    """The liveliest stretch of each of the longest records, with about ``most`` in all."""
    spans = sorted(quarters.records, key=lambda span: span.start - span.stop)[:_MOST_RECORDS]
    share = min(most / sum(span.stop - span.start for span in spans), 1)
    kept = []
    for span in spans:
        n = int(share * (span.stop - span.start))
        starts = np.unique(np.linspace(span.start, span.stop - n, 12, dtype=int))
        spreads = [np.std(quarters.u[start : start + n], axis=0) for start in starts]
        start = starts[np.argmax(np.log(np.array(spreads) + 1e-300).sum(axis=1))]
        kept.append(slice(start, start + n))
    return [span for span in kept if span.stop > span.start]


def _longest_part(fits: list[EquationFit]) -> tuple[Array, Array, Array]:
    """Its inputs, outputs and one-step errors, from where every equation has them."""
    parts = [fit.parts[0] for fit in fits]
    n = min(len(part.times) for part in parts)
    y = np.column_stack([part.samples.y[-n:] for part in parts])
    return parts[0].samples.u[-n:], y, np.column_stack([part.innovations[-n:] for part in parts])

"""The public state-space ELM."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np

from stable_elm._numerics.scaling import Scaling
from stable_elm._runtime.checks import check_integer
from stable_elm._runtime.progress import advancing
from stable_elm._runtime.threads import map_threads, own_threads
from stable_elm.dynamics.choice import chosen
from stable_elm.dynamics.fitted import FittedPlant
from stable_elm.dynamics.paths import stated_paths
from stable_elm.dynamics.plant import Plant
from stable_elm.dynamics.records.record import Channels, Record
from stable_elm.dynamics.records.splits import N_FOLDS, BlockedFolds, scale_of
from stable_elm.dynamics.state_space.fit.candidate import Candidate
from stable_elm.dynamics.state_space.fit.finishing import Finished, without
from stable_elm.dynamics.state_space.fit.search import MultiStart
from stable_elm.dynamics.state_space.model import StateSpaceModel
from stable_elm.dynamics.state_space.observer import Observer
from stable_elm.dynamics.state_space.shooting import NormalEquations, Signals
from stable_elm.dynamics.state_space.updating import LaplacePosterior
from stable_elm.dynamics.transfer.fit.stages import transfer_trial
from stable_elm.dynamics.trial import Fit, Trial

FEWEST_SAMPLES = 50
_MOST_STATES, _MOST_UNITS, _MOST_STARTS = 30, 1000, 10_000


@dataclass(eq=False, repr=False)
class StateSpaceELM(Plant):
    """Linear dynamics with an ELM on a few learned directions of the state.

    z = Z [x; u],  w = β g(W z + b),  [x⁺; y] = M [x; u; w]. W and b are random; M, Z and β are
    fitted to the simulation error. It suits a nonlinearity that lies between filters or has a
    memory, and noisy outputs. A Kalman filter estimates the state from the measured samples, so a
    run starts better from about 50 than from the least, ``n_initial_``.

    Where a disturbance wanders, that fit would learn it. So with ``n_states="auto"``, transfer
    functions with dead times and a model of the disturbance compete, fitted by prediction error.

    Parameters
    ----------
    n_states : int or "auto", default="auto"
        Up to 30. "auto" chooses up to 14.
    n_hidden : int, default=24
        0 gives a linear model. So do records on which the units save less than 10% of the
        held-out error.
    n_starts : int, default=48
        Random starts. The time grows in proportion.
    drop_outliers : bool, default=True
        False takes codes and gross errors as measurements.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    n_states_, and those of every plant model
    """

    n_states: int | str = "auto"
    _: KW_ONLY
    n_hidden: int = 24
    n_starts: int = 48
    drop_outliers: bool = True
    random_state: int | np.random.Generator | np.random.RandomState | None = None

    def _trial(self, channels: Channels, records: list[Record], forgetting: float) -> Trial:
        self._check_drivable(channels, records, FEWEST_SAMPLES)
        if not (trials := self._trials(channels, records, BlockedFolds.of(records))):
            raise ValueError(
                "No stable linear model follows these records, so the search has no start. Do the "
                "inputs drive the outputs? If so, use NARX, or more samples or fewer states."
            )
        if isinstance(self.n_states, str):
            unknown, seed = stated_paths(None, None, channels), trials[0].plant.seed
            transfer = transfer_trial(channels, records, unknown, seed, self.n_hidden > 0)
            model: Any = transfer.plant.dynamics
            trials += [transfer] * any(equation.noise_order for equation in model.equations)
        return chosen(trials, None)[0].faded(records, forgetting)

    def _trials(
        self, channels: Channels, records: list[Record], folds: BlockedFolds
    ) -> list[Trial]:
        """The linear model, and then any with hidden units."""
        check_integer("n_states", self.n_states, 1, "auto", _MOST_STATES)
        check_integer("n_hidden", self.n_hidden, 0, most=_MOST_UNITS)
        check_integer("n_starts", self.n_starts, 1, most=_MOST_STARTS)
        n_states, seed = None if isinstance(self.n_states, str) else self.n_states, self._seed()
        inputs, outputs = (
            Scaling(signal.mean(axis=0), scale_of(signal)) for signal in (folds.u, folds.y)
        )
        sizes, no_samples = (channels.n_inputs, channels.n_outputs), records[-1].last(0)
        model = partial(StateSpaceModel, *sizes, inputs, outputs, open_samples=no_samples)
        plant = partial(FittedPlant.of, channels=channels, records=records, seed=seed)
        spans = [record for record in folds.records if record.stop > record.start]
        signals = Signals(inputs(folds.u), outputs(folds.y), np.ones(folds.y.shape), spans)
        with own_threads(), advancing("Fitting state-space models", None) as advance:
            search = MultiStart(
                signals, n_states, self.n_hidden, self.n_starts, folds.period, seed, advance
            )
            finished = [
                Finished.of(finalists, signals, seed, advance)
                for finalists in search.finalists()
                if finalists
            ]
            return [_trial_of(outcome, signals, folds, model, plant) for outcome in finished]

    @property
    def n_states_(self) -> int:
        return self._state.dynamics.n_states


def _trial_of(
    finished: Finished,
    signals: Signals,
    folds: BlockedFolds,
    model: Callable[[Observer, LaplacePosterior], StateSpaceModel],
    plant: Callable[[StateSpaceModel], FittedPlant],
) -> Trial:
    def model_of(candidate: Candidate) -> StateSpaceModel:
        prior, shots = candidate.prior(), candidate.shots
        with np.errstate(all="ignore"):
            information = NormalEquations(shots, candidate.weighted(signals), prior).information()
            observer = Observer.tuned(shots, signals, candidate.error)
        theta, floor = shots.system.parameters, np.diag(prior.precision).copy()
        return model(
            observer, LaplacePosterior(theta, information, floor, candidate.weights, np.empty(0))
        )

    def fit_of(member: Candidate) -> Fit:
        whole = final if member is finished.candidate else model_of(member)
        fits = map_threads(lambda k: without(member, signals, folds.fold_of != k), range(N_FOLDS))
        return lambda fold: whole.with_system(fits[fold].system)

    final = model_of(finished.candidate)
    fits = tuple(map(fit_of, finished.members))
    return Trial(plant(final), folds, fits, finished.ensemble_error * final.outputs.scale)

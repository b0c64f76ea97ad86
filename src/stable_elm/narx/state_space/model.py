"""The public state-space ELM."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from stable_elm._runtime.checks import check_integer
from stable_elm._runtime.progress import advancing
from stable_elm._runtime.threads import map_threads, own_threads
from stable_elm.narx.held_out import N_FOLDS, Folds
from stable_elm.narx.plant import Plant
from stable_elm.narx.records import Channels, Record
from stable_elm.narx.state import PlantState, first_facts
from stable_elm.narx.state_space.candidate import Candidate
from stable_elm.narx.state_space.finishing import Finished, without
from stable_elm.narx.state_space.fitted import N_RECENT, Latent, Standard
from stable_elm.narx.state_space.observer import Observer
from stable_elm.narx.state_space.search import Search
from stable_elm.narx.state_space.shooting import Curvature, Signals
from stable_elm.narx.state_space.updating import Evidence
from stable_elm.narx.trial import Trial

FEWEST_SAMPLES = 50
_MOST_STATES = 30
_NONLINEAR_GAIN = 0.9


@dataclass(eq=False, repr=False)
class StateSpaceELM(Plant):
    """Linear dynamics with an ELM on a few learned directions of the state.

    z = Z [x; u],  w = β g(W z + b),  [x⁺; y] = M [x; u; w]. W and b are random; M, Z and β are
    fitted to the simulation error. It suits a nonlinearity that lies between filters or has a
    memory, and noisy outputs. A Kalman filter estimates the state from the measured samples, so a
    run starts better from about 50 than from the least, ``n_initial_``.

    Parameters
    ----------
    n_states : int or "auto", default="auto"
        Up to 30. "auto" chooses up to 14.
    n_hidden : int, default=24
        0 gives a linear model. So do records on which the units save less than 10% of the
        held-out error.
    n_starts : int, default=48
        Random starts. The time grows in proportion.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    n_states_, and those of every plant model
    """

    n_states: int | str = "auto"
    _: KW_ONLY
    n_hidden: int = 24
    n_starts: int = 48
    random_state: int | np.random.Generator | np.random.RandomState | None = None

    __module__ = "stable_elm"  # which is the path that pickles hold

    def _trial(self, channels: Channels, records: list[Record], forgetting: float) -> Trial:
        if not channels.n_inputs:
            raise ValueError(
                "StateSpaceELM learns how inputs drive the outputs, and u is None. For a series "
                "with no inputs, call identify(None, y)."
            )
        if (longest := max(len(record.y) for record in records)) < FEWEST_SAMPLES:
            raise ValueError(
                f"StateSpaceELM needs a record of at least {FEWEST_SAMPLES} samples, and the "
                f"longest has {longest}. Use NARX."
            )
        if not (trials := self._trials(channels, records)):
            raise ValueError(
                "No stable linear model follows these records, so the search has no start. Do the "
                "inputs drive the outputs? If so, use NARX, or more samples or fewer states."
            )
        best = trials[-1]
        best = best if best.score(None) < _NONLINEAR_GAIN * trials[0].score(None) else trials[0]
        return (
            best
            if forgetting == 1
            else replace(best, state=_recent(best.state, records, forgetting))
        )

    def _trials(self, channels: Channels, records: list[Record]) -> list[Trial]:
        """The linear model, and then any with hidden units."""
        check_integer("n_states", self.n_states, 1, "auto")
        check_integer("n_hidden", self.n_hidden, 0)
        check_integer("n_starts", self.n_starts, 1)
        n_states = None if isinstance(self.n_states, str) else self.n_states
        if (n_states or 0) > _MOST_STATES:
            raise ValueError(f"n_states must be at most {_MOST_STATES}; got {n_states}.")
        seed, folds = self._seed(), Folds.of(records)
        inputs, outputs = Standard.of(folds.u), Standard.of(folds.y)
        facts = first_facts(channels, records, seed)
        facts |= {"inputs": inputs, "outputs": outputs, "tail": records[-1].last(0)}
        facts["recent"] = records[-1].last(N_RECENT)
        spans = [own for own in folds.records if own.stop > own.start]
        signals = Signals(inputs(folds.u), outputs(folds.y), np.ones(folds.y.shape), spans)
        with own_threads(), advancing("Fitting state-space models", None) as advance:
            search = Search(
                signals, n_states, self.n_hidden, self.n_starts, folds.period, seed, advance
            )
            found = [Finished.of(own, signals, seed, advance) for own in search.finalists() if own]
            return [_trial_of(own, signals, folds, facts) for own in found]

    @property
    def n_states_(self) -> int:
        return self._state.system.n_states


def _trial_of(found: Finished, signals: Signals, folds: Folds, facts: dict[str, Any]) -> Trial:
    def state_of(own: Candidate) -> Latent:
        prior = own.prior()
        with np.errstate(all="ignore"):
            information = Curvature(own.shots, own.weighted(signals), prior).information()
            observer = Observer.tuned(own.shots, signals, own.error)
        theta, floor = own.shots.system.parameters, np.diag(prior.precision).copy()
        evidence = Evidence(theta, information, floor, own.weights, np.empty(0))
        return Latent(**facts, observer=observer, evidence=evidence)

    def member(own: Candidate) -> Callable[[int], PlantState]:
        whole = state if own is found.candidate else state_of(own)
        fits = map_threads(lambda k: without(own, signals, folds.fold_of != k), range(N_FOLDS))
        return lambda fold: whole.with_system(fits[fold].system)

    state = state_of(found.candidate)
    return Trial(state, folds, list(map(member, found.members)), found.doubt * state.outputs.scale)


def _recent(state: Any, records: list[Record], forgetting: float) -> Latent:
    """The records are learned again in order, so that the earlier ones fade."""
    state = replace(state, evidence=state.evidence.forgotten(0))
    for record in records:
        state = state.continued(record, True, forgetting)
    return state

"""Many starts race on a few short segments; fewer go on to more and longer ones."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from stable_elm._runtime.progress import Advance
from stable_elm._runtime.threads import map_threads
from stable_elm.dynamics.state_space.fit.candidate import Candidate
from stable_elm.dynamics.state_space.fit.linear_starts import linear_fits
from stable_elm.dynamics.state_space.fit.random_starts import with_states, with_units
from stable_elm.dynamics.state_space.shooting import Signals


class Round(NamedTuple):
    length: int  # of a segment
    n_samples: int
    n_steps: int
    strength: float  # of the prior, which would hold a start at β = 0


ROUNDS = (
    Round(500, 5000, 30, 0.01),
    Round(2000, 10_000, 45, 0.1),
    Round(8000, 25_000, 45, 1),
)
_ORDERS = (1, 2, 3, 4, 5, 6, 8, 10, 12)
_N_LINEAR_FITS, _ADDED_STATES, _DIRECTIONS = 4, (0, 1, 0, 2), (2, 1, 3)
_CUT, _N_FINALISTS = 3, 8
_USUAL_SIZE, _LEAST_SHARE = 250, 0.2  # parameters
_INTEGRATORS_SEGMENT = 2000  # over longer ones its error is one slow swing, which is over-fitted
_FEWEST_INDEPENDENT, _NEARLY_AS_GOOD = 200, 0.5  # samples in a period, and a gap in score
_EXACT = 1e-6


@dataclass(frozen=True)
class MultiStart:
    signals: Signals
    n_states: int | None
    n_hidden: int
    n_starts: int
    period: int | None  # of the inputs, if they repeat
    seed: int
    advance: Advance

    def finalists(self) -> tuple[list[Candidate], list[Candidate]]:
        """The best linear system, and the best few with hidden units. Either may be missing."""
        orders = (
            _ORDERS if self.n_states is None else sorted({1, *range(1, self.n_states + 1)[-3:]})
        )
        fits = linear_fits(self.signals, self.signals.segments(*ROUNDS[0][:2]), orders)
        if not fits:
            return [], []
        fits = fits[:_N_LINEAR_FITS]
        # One short cycle, repeated, is learned by heart by all but the smallest structure.
        is_cycle = bool(self.period and self.period < _FEWEST_INDEPENDENT * fits[0].memory)
        if is_cycle:
            good = (fit for fit in fits if fit.score < fits[0].score + _NEARLY_AS_GOOD)
            fits = [min(good, key=lambda fit: fit.complexity_penalty)]
        linear = self._raced([self._sized(fit, 0, self._rng(0)) for fit in fits], 1)
        if self.n_hidden == 0 or any(fit.error.max() < _EXACT for fit in linear):
            return linear, []
        plans = [(0, fits[0], 1)] if is_cycle else list(product(_ADDED_STATES, fits, _DIRECTIONS))
        n_repeats = len(self.signals.y) / self.period if self.period and is_cycle else 1

        def start(number: int) -> Candidate:
            (n_added, fit, n_directions), rng = plans[number % len(plans)], self._rng(number)
            sized = self._sized(fit, n_added, rng)
            return with_units(sized, n_directions, self.n_hidden, n_repeats, self.signals, rng)

        return linear, self._raced([start(number) for number in range(self.n_starts)], _N_FINALISTS)

    def _rng(self, number: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, number])

    def _sized(self, fit: Candidate, n_added: int, rng: np.random.Generator) -> Candidate:
        n_states = self.n_states or fit.shots.system.n_states + n_added
        return with_states(fit, n_states, self.signals, rng)

    def _raced(self, field: list[Candidate], n_kept: int) -> list[Candidate]:
        for stage in ROUNDS:
            improved = partial(self._improved, stage, work_share(field))
            ranked = sorted(map_threads(improved, field), key=lambda candidate: candidate.score)
            field = ranked[: max(len(ranked) // _CUT, n_kept)]
        return [candidate for candidate in field[:n_kept] if np.isfinite(candidate.score)]

    def _improved(self, stage: Round, share: float, candidate: Candidate) -> Candidate:
        most = int(stage.n_samples * share)
        length = min(stage.length, most, _INTEGRATORS_SEGMENT if candidate.integrates else most)
        candidate = candidate.on(self.signals.segments(length, most), self.signals)
        improved = candidate.improved(self.signals, stage.n_steps, stage.strength)
        self.advance(1)
        return improved


def work_share(field: list[Candidate]) -> float:
    """A larger model gets fewer samples, for the same work."""
    size = np.median([len(candidate.widths) for candidate in field])
    n_outputs = len(field[0].shots.system.M) - field[0].shots.system.n_states
    return float(max(min(1, (_USUAL_SIZE / size) ** 2) / np.sqrt(n_outputs), _LEAST_SHARE))

"""From the finalists of the search to one system, and its copies that each leave out a fold."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.progress import Advance
from stable_elm._runtime.threads import map_threads
from stable_elm.dynamics.records.splits import RUNAWAY
from stable_elm.dynamics.state_space.fit.candidate import Candidate
from stable_elm.dynamics.state_space.fit.search import ROUNDS, work_share
from stable_elm.dynamics.state_space.shooting import (
    MultipleShooting,
    NormalEquations,
    Signals,
    SystemPrior,
    refined,
)

_MOST_SAMPLES, _POLISHING_STEPS, _FOLD_STEPS = 100_000, 30, 20
_POLISHING_STRENGTH = 0.1  # of the prior, which flattens the ends of the range
_AS_GOOD, _MOST_PEERS, _BEYOND = 0.1, 5, 1.6  # a gap in score, a count, a factor on the input
_TYING_STEPS, _TYING_ERRORS = 20, 5
_SAMPLES_PER_PARAMETER = 5  # with fewer independent samples, the starts disagree
_N_BLOCKS, _BLOCKS_PER_RECORD, _MADE_UP_WEIGHT, _IMITATING_STEPS = 24, 8, 0.3, 60


@dataclass(frozen=True)
class Finished:
    """``members`` are the candidates whose held-out errors speak for ``candidate``."""

    candidate: Candidate
    members: list[Candidate]
    ensemble_error: Array  # the error, per output, that runs through held-out quarters do not show

    @classmethod
    def of(cls, finalists: list[Candidate], signals: Signals, seed: int, advance: Advance) -> Self:
        members = [
            finalist for finalist in finalists if finalist.integrates == finalists[0].integrates
        ]
        if members[0].integrates:
            tied = map_threads(lambda member: _tied(member, signals), members)
            best = min(tied, key=lambda member: member.score)
            # An integrator's error adds up over runs longer than a quarter, even in training.
            return cls(
                best, [best], np.median([_whole(member, signals)[1] for member in tied], axis=0)
            )
        synthetic = _SyntheticRuns.of(members, signals, np.random.default_rng(seed))
        if len(members) > 2 and _is_short(members[0], signals):
            return cls(
                _consensus(members, signals, synthetic, advance), members, synthetic.ensemble_error
            )
        bounded = list(compress(members, synthetic.is_bounded)) or members
        peers = [member for member in bounded if member.score <= bounded[0].score + _AS_GOOD]
        fewest = min(peer.shots.system.n_states for peer in peers)  # spare states extrapolate badly
        peers = [peer for peer in peers if peer.shots.system.n_states == fewest]
        polished = map_threads(lambda peer: _polished(peer, signals, advance), peers[:_MOST_PEERS])
        best = _most_central(polished, synthetic.u)
        return cls(best, [best], np.zeros(signals.y.shape[1]))


@dataclass(frozen=True)
class _SyntheticRuns:
    """Runs on an input of the same kind: the real one backwards, then its blocks shuffled."""

    u: Array
    runs: Array  # (members, samples, outputs)
    n_settling: int  # the members start from different states

    @classmethod
    def of(cls, members: list[Candidate], signals: Signals, rng: np.random.Generator) -> Self:
        real = signals.u[: ROUNDS[0].n_samples]
        length = len(real) // _BLOCKS_PER_RECORD
        starts = rng.integers(len(real) - length, size=_N_BLOCKS)
        u = np.vstack([real[::-1], *(real[start : start + length] for start in starts)])
        return cls(u, _runs(members, u), length)

    @property
    def is_bounded(self) -> Array:
        return abs(self.runs).max(axis=(1, 2)) < RUNAWAY

    @property
    def median(self) -> Array:
        return np.median(self.runs, axis=0)

    @property
    def ensemble_error(self) -> Array:
        """The standard error of a median is 1.25 times that of a mean."""
        apart = np.sqrt(np.mean((self.runs - self.median)[:, self.n_settling :] ** 2, axis=1))
        return 1.25 * np.median(apart, axis=0) / np.sqrt(len(apart))


def _is_short(candidate: Candidate, signals: Signals) -> bool:
    n_independent = signals.y.size / candidate.memory
    is_thin = n_independent < _SAMPLES_PER_PARAMETER * len(candidate.widths)
    return is_thin and len(signals.y) <= ROUNDS[0].n_samples


def _most_central(peers: list[Candidate], u: Array) -> Candidate:
    """Fits that agree on the records part ways beyond their range. The middle one is safest."""
    if len(peers) < 3:
        return min(peers, key=lambda peer: peer.score)
    runs = _runs(peers, _BEYOND * u)
    return peers[int(np.argmin(np.mean((runs - np.median(runs, axis=0)) ** 2, axis=(1, 2))))]


def _runs(members: list[Candidate], u: Array) -> Array:
    runs = [
        member.shots.system.run(np.zeros(member.shots.system.n_states), u)[1] for member in members
    ]
    return np.fmin(np.fmax(runs, -RUNAWAY), RUNAWAY)


def _polished(best: Candidate, signals: Signals, advance: Advance) -> Candidate:
    most = int(_MOST_SAMPLES * work_share([best]))
    polished = best.on(signals.segments(ROUNDS[-1].length, most), signals)
    polished = polished.improved(signals, _POLISHING_STEPS, _POLISHING_STRENGTH)
    advance(1)
    return polished if np.isfinite(polished.score) else best


def _whole(candidate: Candidate, signals: Signals) -> tuple[MultipleShooting, Array]:
    """Runs through whole records, and their RMSE."""
    with np.errstate(all="ignore"):
        shots = candidate.on(signals.segments(_MOST_SAMPLES, _MOST_SAMPLES), signals).shots
        return shots, np.fmin(np.sqrt(np.mean(np.vstack(shots.errors(signals)) ** 2, 0)), RUNAWAY)


def _tied(candidate: Candidate, signals: Signals) -> Candidate:
    """Short segments set an integrator's dynamics, but leave a bias that a long run adds up.

    So one more fit, to whole records, has all that the segments said as its prior.
    """
    shots, prior, (whole, error) = candidate.shots, candidate.prior(), _whole(candidate, signals)
    with np.errstate(all="ignore"):
        information = NormalEquations(shots, candidate.weighted(signals), prior).information()
        known = SystemPrior(shots.system.parameters, information, prior.is_free)
        long = signals.weighted(1 / (_TYING_ERRORS * np.maximum(error, candidate.error)))
        tied = refined(whole, long, known, _TYING_STEPS)
        score = (
            np.log(np.mean(np.vstack(tied.errors(signals)) ** 2)) / 2 + candidate.complexity_penalty
        )
    score = (np.nan_to_num(score, nan=np.inf, posinf=np.inf) + candidate.score) / 2
    return replace(candidate, shots=tied.moved_to(shots.segments, signals), score=float(score))


def _consensus(
    members: list[Candidate], signals: Signals, synthetic: _SyntheticRuns, advance: Advance
) -> Candidate:
    """The member that best learns both the records and the members' median on a made-up input."""
    u, y, n_real = synthetic.u, synthetic.median, len(signals.u)
    weights = np.full(y.shape, _MADE_UP_WEIGHT)
    weights[: synthetic.n_settling] = 0
    both = Signals(
        np.vstack([signals.u, u]),
        np.vstack([signals.y, y]),
        np.vstack([signals.weights, weights]),
        [*signals.records, slice(n_real, n_real + len(u))],
    )

    def imitating(member: Candidate) -> tuple[float, Candidate]:
        shots = member.shots
        starts = np.pad(shots.starts, [(0, 1), (0, 0)])
        longer = replace(shots, segments=[*shots.segments, both.records[-1]], starts=starts)
        imitation = refined(longer, member.weighted(both), member.prior(), _IMITATING_STEPS)
        misfit = np.sum(
            (np.vstack(imitation.errors(both)) * imitation.of_segments(both.weights)) ** 2
        )
        advance(1)
        shots = replace(imitation, segments=shots.segments, starts=imitation.starts[:-1])
        return float(np.nan_to_num(misfit, nan=np.inf)), replace(member, shots=shots)

    with np.errstate(all="ignore"):
        return min(map_threads(imitating, members), key=lambda pair: pair[0])[1]


def without(candidate: Candidate, signals: Signals, is_learned: Array) -> MultipleShooting:
    """Fitted again from where it stands, with the other samples given no weight."""
    signals = signals.weighted(is_learned[:, None])
    most = int(ROUNDS[-1].n_samples * work_share([candidate]))
    longest = max(part.stop - part.start for part in candidate.shots.segments)
    candidate = candidate.on(signals.segments(longest, most), signals)
    candidate = replace(
        candidate,
        shots=refined(candidate.shots, candidate.weighted(signals), candidate.prior(), _FOLD_STEPS),
    )
    return (_tied(candidate, signals) if candidate.integrates else candidate).shots

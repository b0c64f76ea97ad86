"""The screen for inputs that arrive one at a time: which are bad, and which readings they taint."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm.data.domain.collinearity import APART, CollinearityCheck
from stable_elm.data.domain.domain import ABSURD
from stable_elm.data.domain.repeats import frozen_after
from stable_elm.dynamics.fitted import FittedPlant

_JUMP = 1.5  # times the largest move in training
LASTING = 5  # samples, after which a far value may be a real move
_LONG_AGO = -1e9
TIE_BREAK = 1.001  # two inputs that disagree score alike, and round-off must not choose
UNKNOWN = 0.3  # of an input's range: the usual gap between two of its values
HELD_ERROR = 0.25  # of the limit on a move: how far a held value goes stale in each sample


class Status(IntEnum):
    OK = 0
    NO_HISTORY = 1
    BLANK = 2
    ABSURD = 3
    OUT_OF_RANGE = 4
    JUMP = 5
    FROZEN = 6
    INCONSISTENT = 7


@dataclass(frozen=True)
class Limits:
    """Of each input."""

    low: Array
    high: Array
    least: Array  # beyond these two a value is absurd
    most: Array
    move: Array
    hold: Array
    width: Array
    memory: Array  # the readings that one sample of it enters
    ties: CollinearityCheck | None

    @classmethod
    def of(cls, plant: FittedPlant) -> Self:
        k, m, envelope = plant.channels.n_outputs, plant.channels.n_inputs, plant.envelope
        low, high = (limit[k:] for limit in envelope.limits(envelope.margin))
        return cls(
            low,
            high,
            *absurd_limits(plant),
            _JUMP * plant.moves,
            frozen_after(plant.holds),
            envelope.widths[k:],
            plant.memory,
            CollinearityCheck.of(plant.moments, np.arange(m)),
        )


def absurd_limits(plant: FittedPlant) -> tuple[Array, Array]:
    """Of the inputs."""
    least, most = plant.envelope.plausible
    return least[plant.channels.n_outputs :], most[plant.channels.n_outputs :]


class Guard:
    """A fault has a size, in widths of the input's range, by which the bands then widen.

    The C export repeats `passed`, and is tested against it.
    """

    def __init__(self, limits: Limits, inputs: Array, taint: Array) -> None:
        """Takes what `kept` gives."""
        self.limits = limits
        self._bounds = np.array([limits.low, limits.high, limits.move, limits.hold]).T.tolist()
        self._last, self._changed_at, self._seen_at = inputs.tolist()
        self.until, self._peak_until, self.size, status, culprit = taint.tolist()
        self.status, self.culprit = Status(int(status)), int(culprit)
        self.given = [np.nan] * len(self._last)  # the inputs of the last sample, sound or not

    @classmethod
    def fresh(cls, plant: FittedPlant, has_history: bool) -> Self:
        limits = Limits.of(plant)
        never = np.full(plant.channels.n_inputs, _LONG_AGO)
        until = 0 if has_history else limits.memory.max(initial=1) - 1
        taint = np.array([until, until, UNKNOWN, Status.NO_HISTORY, -1])
        return cls(limits, np.array([plant.mean_input, 0 * never, never]), taint)

    @property
    def kept(self) -> tuple[Array, Array]:
        taint = self.until, self._peak_until, self.size, self.status, self.culprit
        return np.array([self._last, self._changed_at, self._seen_at], float), np.array(
            taint, float
        )

    def passed(self, u: list[float], t: int, is_answered: bool = False) -> list[float]:
        """The inputs of sample t, with the last good value for any that is blank or absurd.

        ``is_answered`` says that a measured output is moving, beyond its own range.
        """
        last, is_sound = self._last, True
        for j, (low, high, move, hold) in enumerate(self._bounds):
            x, before = u[j], last[j]
            if x != before:
                if low <= x <= high and -move <= x - before <= move:
                    last[j], self._changed_at[j], self._seen_at[j] = x, t, t
                    continue
            elif low <= x <= high and t - self._changed_at[j] < hold:
                self._seen_at[j] = t
                continue
            is_sound &= self._judge(j, x, t, is_answered)
        self.given = u
        if is_sound and (ties := self.limits.ties):
            worst, at = APART, -1
            for position, score in enumerate(ties.scores(np.array(last)).tolist()):
                if score > worst * TIE_BREAK:
                    worst, at = score, position
            if at >= 0:
                size = worst * ties.deviations[at] / self.limits.width[j := ties.tied[at]]
                self._taint(Status.INCONSISTENT, j, size, t, self.limits.memory.max())
        return last

    def _judge(self, j: int, x: float, t: int, is_answered: bool) -> bool:
        """Whether a value that failed the quick look is sound after all."""
        limits, status = self.limits, Status.OK
        move, age = limits.move[j], t - self._seen_at[j]
        if not (limits.least[j] <= x <= limits.most[j] or self._is_real(j, x, age, is_answered)):
            status = Status.BLANK if np.isnan(x) else Status.ABSURD
            size = min(HELD_ERROR * age * move / limits.width[j], UNKNOWN)
        else:
            change, beyond = abs(x - self._last[j]), max(limits.low[j] - x, x - limits.high[j])
            size = max(beyond, change * (change > age * move)) / limits.width[j]
            if size > 0:
                status = Status.OUT_OF_RANGE if beyond > 0 else Status.JUMP
            elif not change and t - self._changed_at[j] >= limits.hold[j]:
                status, size = Status.FROZEN, UNKNOWN
            self._changed_at[j] = t if change else self._changed_at[j]
            self._last[j], self._seen_at[j] = x, t
        if status:
            self._taint(status, j, size, t, limits.memory[j])
        return not status

    def _is_real(self, j: int, x: float, age: float, is_answered: bool) -> bool:
        """Whether a far value is a lasting move. A code neither wavers nor moves an output."""
        limits, reach = self.limits, ABSURD * self.limits.width[j]
        if not limits.least[j] <= self._last[j] <= limits.most[j]:
            return bool(abs(x - self._last[j]) <= reach)
        change = abs(x - self.given[j])
        return bool(age > LASTING and change <= reach and (change > 0 or is_answered))

    def _taint(self, status: Status, j: int, size: float, t: int, n_readings: int) -> None:
        """The largest fault that is still in the windows is the one that is named."""
        if not n_readings:
            return
        self.until = max(self.until, end := t + int(n_readings))
        if size >= self.size or t >= self._peak_until:
            self.status, self.culprit, self.size, self._peak_until = (
                status,
                int(j),
                float(size),
                end,
            )

    def scan(self, u: Array, first: int = 0) -> tuple[Array, Array, Array]:
        """`passed` for each row: the inputs, and the status and size of each row's reading."""
        held, statuses, sizes = np.empty(u.shape), np.zeros(len(u), int), np.zeros(len(u))
        for at, row in enumerate(u):
            held[at] = self.passed(row.tolist(), first + at)
            if first + at < self.until:
                statuses[at], sizes[at] = self.status, self.size
        return held, statuses, sizes

"""A daily pattern follows the wall clock, which skips or repeats an hour twice a year."""

from dataclasses import replace

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm.dynamics.records.clock import DAY, Clock
from stable_elm.dynamics.records.record import Record

_LOOK_BACK = 7200.0  # seconds, for an hour that is being repeated


def wall_steps(clock: Clock | None, season: int, n_samples: int) -> Array:
    """For the samples after the clock's latest: how many steps later the wall clock shows them.

    That is 1, 2, 3, … unless the season is a number of days and the stamps have a time zone.
    """
    steps = np.arange(1, n_samples + 1)
    if not (clock and clock.unit == "date" and clock.zone and season * clock.step % DAY == 0):
        return steps
    n_back = int(_LOOK_BACK / clock.step)
    wall = clock.on_the_wall(np.arange(-n_back, n_samples + 1))
    return np.round((wall[n_back + 1 :] - wall[: n_back + 1].max()) / clock.step).astype(int)


def on_the_wall(record: Record, clock: Clock | None, season: int) -> tuple[Record, Array]:
    """With a sample for each step of the wall clock, and the row there of each of the record's.

    ``clock`` is that of the record's last sample.
    """
    n = len(record.y)
    rows = wall_steps(clock and clock.advanced(-n), season, n) - 1
    if np.array_equal(rows, np.arange(n)):
        return record, rows
    known, first = np.unique(rows, return_index=True)
    at = np.interp(np.arange(rows.max() + 1), known, first)  # a skipped hour lies between two
    share, before, after = (at % 1)[:, None], at.astype(int), np.ceil(at).astype(int)
    u, y = ((1 - share) * signal[before] + share * signal[after] for signal in (record.u, record.y))
    return replace(record, u=u, y=y), np.maximum(rows, 0)

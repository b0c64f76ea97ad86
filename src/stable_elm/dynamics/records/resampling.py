"""Putting a log on an even grid: late stamps, absent rows, and values stored only on change."""

import re
from contextlib import suppress
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.dynamics.records.clock import DAY, Clock
from stable_elm.dynamics.records.record import Channels, Record, checked_sample_times, split_records
from stable_elm.dynamics.records.timing import as_numbers, stamps_of, timing, zone_of

BAD = np.inf  # a value that was stored, but flagged. Unlike a blank, it ends a hold.
_SECONDS = {"ms": 1e-3, "s": 1, "sec": 1, "min": 60, "h": 3600, "hr": 3600, "d": DAY, "day": DAY}
_EVERY = re.compile(rf"(\d+\.?\d*|\.\d+)? ?(?:({'|'.join(_SECONDS)})(?:ond|ute|our)?s?)?")
_MOST_LATE, _MOST_SAMPLES = 0.3, 10_000_000  # the first in steps
_MOST_SAMPLES_PER_ROW, _SPARSE = 30, 0.7


class Log(NamedTuple):
    stamps: Array  # as numbers or as dates, in any order that is strict
    signals: Array  # [y | u], with NaN for a blank
    n_outputs: int
    zone: str | None = None

    def on_grid(self, every: Any = None, kind: str = "auto") -> tuple[Any, Array] | None:
        """Even stamps and their signals; None if the log has them already."""
        times = as_numbers(self.stamps)
        if len(times) < 2 or np.isnan(times).any():
            return None
        if times[-1] < times[0] and (np.diff(times) <= 0).all():
            turned = self._replace(stamps=self.stamps[::-1], signals=self.signals[::-1])
            return turned.on_grid(every, kind) or (turned._typed(), turned.signals)
        if (np.diff(times) < 0).any():
            return None  # for the check of stamps to name the place
        with suppress(ValueError):
            if every is None and timing(self._typed(), None):
                held = self._held(np.arange(len(times)), kind)
                return (
                    (self._typed(), self._filled(np.arange(len(times)), held))
                    if held.any()
                    else None
                )
        if every is None and not (gaps := np.diff(times)).all():
            raise ValueError(
                f"The time stamp {self._shown(int(np.argmin(gaps)))} has more than one row. "
                "Combine such rows, or pass a step as every (--every) to average them."
            )
        clock, positions = self._grid(times, every)
        held, n = self._held(positions, kind), int(positions[-1]) + 1
        if every is None:
            text = f"The {len(times):,} rows are put on an even grid of {n:,} samples"
            warn(f"{text} (change with every, or --every).", DataWarning)
        return clock.stamps(n - 1, 0), self._filled(positions, held)

    def _shown(self, row: int) -> str:
        return str(pa.array(self._typed()[row : row + 1])[0].as_py()).removesuffix(" 00:00:00")

    def _typed(self) -> Any:
        return pa.array(self.stamps, pa.timestamp("us", self.zone)) if self.zone else self.stamps

    def _grid(self, times: Array, every: Any) -> tuple[Clock, Array]:
        """Its clock, at the first sample; and each row's sample."""
        unit = {"M": "date", "m": "duration", "f": "number"}.get(self.stamps.dtype.kind, "whole")
        if every is None and unit == "date" and (calendar := Clock.of_calendar(times, self.zone)):
            clock, step = (
                calendar,
                calendar.step * DAY * (1 if calendar.unit == "business_day" else 28),
            )
            grid = clock.ahead(np.arange(int((times[-1] - times[0]) / step) + 2))
            positions = np.searchsorted((grid[1:] + grid[:-1]) / 2, times)
            if np.diff(positions).all():
                return clock, positions
        step = _step_of(times) if every is None else _step_in(every, unit)
        if (times[-1] - times[0]) / step > _MOST_SAMPLES:
            raise ValueError(
                f"A step of {step:g} gives over {_MOST_SAMPLES:,} samples. Lengthen it (--every)."
            )
        first = round(times[0] / step) * step
        first = first if abs(first - times[0]) < _MOST_LATE * step and step < DAY else times[0]
        moves = np.diff(times, prepend=first) / step
        positions = np.cumsum(moves.round()) if every is None else np.floor(np.cumsum(moves) + 0.5)
        unit = "number" if unit == "whole" and step % 1 else unit
        return Clock(unit, step, float(first), self.zone), positions.astype(int)

    def _held(self, positions: Array, kind: str) -> Array:
        """Whether each signal was stored only on change. Laboratory values come singly."""
        is_sparse, comes_in_runs, k = [], [], self.n_outputs
        for column in self.signals.T:
            gaps = np.diff(np.unique(positions[~np.isnan(column)]), append=positions[-1] + 1)
            is_scattered = np.count_nonzero(gaps > 1) > 0.1 * len(gaps)
            is_sparse.append(is_scattered and len(gaps) < _SPARSE * positions[-1])
            comes_in_runs.append(np.count_nonzero(gaps <= 2) > 0.2 * len(gaps))
        held = np.array(is_sparse, bool)
        if kind != "plant":
            held[:k] &= np.array(comes_in_runs[:k], bool) & held[k:].any() & (kind == "auto")
        return held

    def _filled(self, positions: Array, held: Array) -> Array:
        """A held signal's last value, and any other's mean, within half a step of each sample."""
        n = int(positions[-1]) + 1
        filled = np.full((n, len(held)), np.nan)
        for column, out, is_held in zip(self.signals.T, filled.T, held, strict=True):
            is_taken = ~np.isnan(column) if is_held else np.isfinite(column)
            at, values = positions[is_taken], column[is_taken]
            if is_held:
                out[:] = np.r_[np.nan, values][np.searchsorted(at, np.arange(n), "right")]
            else:
                counts = np.bincount(at, minlength=n)
                np.divide(np.bincount(at, values, n), counts, out=out, where=counts > 0)
        return np.where(filled == BAD, np.nan, filled)


def _step_of(times: Array) -> float:
    """The usual gap, or else the shortest, if every gap is about a multiple of it."""
    gaps = np.diff(times)
    for guess in (np.median(gaps), np.median(gaps[gaps <= 1.5 * gaps.min()])):
        counts = (gaps / guess).round()
        step = float(gaps[counts <= 2].sum() / max(counts[counts <= 2].sum(), 1))
        roundest = (float(f"{step:.{digits}g}") for digits in (2, 3, 4, 12))
        error = 2 * np.ptp((gaps - counts * step)[counts <= 2]) / len(gaps) + 1e-9 * step
        step = next(number for number in roundest if abs(number - step) <= error)
        counts = (gaps / (step or guess)).round()
        is_fine = np.median(counts) <= 3 and counts.clip(max=100).mean() < _MOST_SAMPLES_PER_ROW
        if step and is_fine and counts.min() >= 1 and abs(gaps / step - counts).max() <= _MOST_LATE:
            return step
    at = int(np.argmin(gaps))
    raise ValueError(
        f"The time stamps lie on no even grid: the step from sample {at} to {at + 1} is "
        f"{gaps[at]:g}, where most are about {np.median(gaps):g}. To resample, pass every, as in "
        "--every 1min."
    )


def _step_in(every: Any, unit: str) -> float:
    """In seconds for dates and durations, and otherwise in the stamps' own unit."""
    every = f"{every.total_seconds()}s" if isinstance(every, timedelta) else every
    match = _EVERY.fullmatch(str(every).strip().lower())
    if not (match and match[0] and float(match[1] or 1) > 0):
        raise ValueError(f"every must be a step such as '30s', '1min', '2h' or 0.5; got {every!r}.")
    if bool(match[2]) != (unit in ("date", "duration")):
        wanted = "a number in their unit" if match[2] else "a unit, as in '30s' or '1min'"
        raise ValueError(f"For these time stamps, every needs {wanted}; got {every!r}.")
    return float(match[1] or 1) * _SECONDS.get(match[2], 1)


def read_resampled(
    u: Any, y: Any, time: Any, every: Any, kind: str, running: Any = None
) -> tuple[Channels, list[Record]]:
    parts = split_records(u, y, time)
    channels, records = Channels.of(*parts[0][:2]), []
    masks = (
        [None] * len(parts) if running is None else running if parts[0][1] is not y else [running]
    )
    if not isinstance(masks, list | tuple) or len(masks) != len(parts):
        raise ValueError(
            f"y is a list of {len(parts)} records, so running must be such a list too."
        )
    for (inputs, outputs, given), mask in zip(parts, masks, strict=True):
        signals, timed_by = channels.signals(inputs, outputs, given)
        signals = np.c_[signals, _flags(mask, len(signals))]  # they go on the grid as well
        source, stamps = stamps_of(given, timed_by)
        if stamps is None and every is not None:
            raise ValueError("every needs time stamps: pass time, or a pandas index of times.")
        log = None if stamps is None else Log(stamps, signals, channels.n_outputs, zone_of(source))
        if log and (resampled := log.on_grid(every, kind)):
            (given, signals), timed_by = resampled, None
        signals = np.where(signals[:, -1:] < 1, np.nan, signals[:, :-1])
        y_part, u_part = np.hsplit(signals, [channels.n_outputs])
        records.append(Record(u_part, y_part, *timing(given, timed_by)))
    return channels, checked_sample_times(records)


def _flags(running: Any, n_rows: int) -> Array:
    flags = np.ones(n_rows) if running is None else np.asarray(running)
    if flags.shape != (n_rows,) or not np.isin(flags, (0, 1)).all():
        raise ValueError(f"running must be True or False for each of the {n_rows:,} rows.")
    if running is not None and not flags.any():
        raise ValueError("running is False in every row, which leaves nothing to learn.")
    return flags.astype(float)

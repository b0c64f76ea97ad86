"""Time stamps of every kind, checked for even spacing within a record and from one to the next."""

import re
from contextlib import suppress
from os.path import realpath
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array
from stable_elm.dynamics.records.clock import DAY, Clock, mean_step
from stable_elm.io.columns import arrow_columns, as_times, plain
from stable_elm.io.frames import as_frame, in_memory, is_pandas
from stable_elm.io.spellings import read_dates

_GAP_REMEDY = " A record cannot have gaps: add their rows, or call identify, which resamples."
_TOLERANCE = 0.05
_YEARS = 1800, 2200  # an index of whole numbers within these is no row number
_PERIOD = re.compile(r"(\d{4})(?:[-/M](\d\d?)|[- ]?[Qq]([1-4]))")
_MONTH, _BUSINESS_DAY = 28 * DAY, 7 * DAY / 5


class Timing(NamedTuple):
    sample_time: float | None = None
    end_time: float | None = None
    clock: Clock | None = None


def timing(time: Any, signal: Any) -> Timing:
    """From ``time``, or from a pandas index."""
    is_index, (time, given) = time is None, stamps_of(time, signal)
    if given is None:
        return Timing()
    kind, stamps = given.dtype.kind, as_numbers(given)
    step, last = mean_step(stamps), float(stamps[-1])
    clock = Clock({"f": "number", "m": "duration"}.get(kind, "whole"), step or 1.0, last)
    if kind == "M" and np.isfinite(stamps).all():
        clock = Clock.of_dates(stamps, zone_of(time))
    if clock.unit == "business_day":
        return Timing(_BUSINESS_DAY, last, clock)
    _check_even(np.diff(stamps), "index" if is_index else "time stamps")
    if np.isnan(last):
        return Timing()
    is_row_number = is_index and kind in "iu" and not _YEARS[0] <= stamps[0] <= last <= _YEARS[1]
    return Timing(clock=clock) if is_row_number else Timing(step or None, last, clock)


def stamps_of(time: Any, signal: Any) -> tuple[Any, Array | None]:
    """The column that holds them, and the stamps; None if it holds no times."""
    if time is None and not is_pandas(signal):
        return None, None
    source = signal.index if time is None else _one_column(time)
    stamps = read_stamps(source, is_index=time is None)
    return source, stamps if stamps.dtype.kind in "fiuMm" and len(stamps) else None


def as_numbers(stamps: Array) -> Array:
    """Dates and durations in seconds."""
    if stamps.dtype.kind in "Mm":
        stamps = stamps.astype("datetime64[us]") if stamps.dtype.kind == "M" else stamps
        stamps = (stamps - np.zeros((), stamps.dtype)) / np.timedelta64(1, "s")
    return stamps.astype(float)


def _one_column(time: Any) -> Any:
    time = in_memory(time)
    if as_frame(time) is None and np.ndim(time) != 2:
        return time
    frame = as_frame(time)
    if (width := np.shape(time)[1] if frame is None else frame.shape[1]) != 1:
        raise ValueError(f"time must be one column; got {width}.")
    return np.asarray(time)[:, 0] if frame is None else frame[:, 0].to_native()


def read_stamps(time: Any, is_index: bool = False) -> Array:
    """Dates are in UTC. An index of other text, such as names, stays as it is."""
    is_zoned = getattr(getattr(time, "dtype", None), "tz", None) is not None
    stamps = np.asarray(time, "datetime64[us]" if is_zoned else None)
    if stamps.dtype.kind in "fiuMm":
        return stamps
    cells = list(map(_first_day, stamps.tolist()))
    column = arrow_columns(np.fromiter(cells, object, len(cells))[:, None])[0]
    if pa.types.is_string(column.type):
        try:
            column = as_times(plain(column))
        except pa.ArrowInvalid:
            if (dates := _most_even_dates(column)) is not None:
                return dates
            if is_index:
                return stamps
            return stamps.astype("datetime64[us]")  # NumPy names the fault
    return np.asarray(column.to_numpy(zero_copy_only=False))


def _most_even_dates(cells: pa.Array) -> Array | None:
    """01/02/2024 reads two ways, and the wrong one jumps at the end of each month or year."""
    readings = (read_dates(cells, order) for order in ("dmy", "mdy", "ymd"))
    whole = [dates.to_numpy() for dates in readings if not dates.null_count]
    return min(
        whole,
        key=lambda dates: np.ptp(np.diff(as_numbers(dates)) if len(dates) > 1 else 0),
        default=None,
    )


def _first_day(cell: Any) -> Any:
    """Of a pandas period, or of a month or a quarter as text."""
    if isinstance(cell, str) and (match := _PERIOD.fullmatch(cell.strip())):
        year, month, quarter = match.groups()
        return f"{year}-{int(month or 3 * int(quarter) - 2):02}-01"
    return getattr(cell, "start_time", cell)


def zone_of(time: Any) -> str | None:
    """As Arrow can look it up: a name from the time zone database, or else a fixed offset."""
    first = next(iter(time))
    if isinstance(first, pa.Scalar) or not getattr(first, "tzinfo", None):
        return getattr(getattr(first, "type", None), "tz", None)
    if first.tzinfo.utcoffset(None) is None:  # it has summer time, or may have
        with suppress(pa.ArrowInvalid, TypeError, ValueError, KeyError):
            # dateutil knows a zone by its file, such as /etc/localtime.
            name = pa.scalar(first).type.tz
            return ZoneInfo(
                realpath(name).rpartition("zoneinfo/")[2] if name.startswith("/") else name
            ).key
    offset = f"{first:%z}"
    return f"{offset[:3]}:{offset[3:5]}" if first.utcoffset() else "UTC"


def _tolerance(step: float) -> float:
    """Months differ in length."""
    return 0.11 if _MONTH <= step <= 1.11 * _MONTH else _TOLERANCE


def _check_even(steps: Array, role: str) -> None:
    usual = float(np.median(steps[np.isfinite(steps)])) if np.isfinite(steps).any() else 0.0
    is_even = (np.abs(steps - usual) <= _tolerance(usual) * usual) & (steps > 0)
    if not is_even.all():
        at = int(np.argmin(is_even))
        raise ValueError(
            f"The {role} must rise evenly, but the step from sample {at} to {at + 1} is "
            f"{steps[at]:g}, where most are {usual:g}.{_GAP_REMEDY}"
        )


def check_sample_time(given: float | None, expected: float | None) -> None:
    if not (given and expected):
        return
    is_few_business_days = expected == _BUSINESS_DAY and given in (DAY, 3 * DAY)
    if abs(given / expected - 1) > _tolerance(expected) and not is_few_business_days:
        raise ValueError(
            f"The sample time is {given:g}, but the model's is {expected:g}. Resample it (--every)."
        )

"""The rule by which a record's time stamps go on, so that a forecast has dates."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from typing import Self
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array

DAY = 86_400.0
_ONE_DAY, _ONE_MONTH = np.timedelta64(1, "D"), np.timedelta64(1, "M")
_NUMBERS = ("whole", "number")


@dataclass(frozen=True)
class Clock:
    """Dates and durations are held in seconds, and dates since 1970 in UTC.

    The units are "whole", "number", "duration" and "date", whose steps are all equal; and "day",
    "business_day", "month" and "month_end", which follow the calendar on the wall.
    """

    unit: str
    step: float
    last: float  # the last stamp that was given
    zone: str | None = None
    n_since: int = 0  # samples after it

    @classmethod
    def of_rows(cls, n_rows: int) -> Self:
        return cls("whole", 1.0, n_rows - 1.0)

    @classmethod
    def of_dates(cls, seconds: Array, zone: str | None) -> Self:
        wall, last = _on_the_wall(seconds, zone), float(seconds[-1])
        days, months = wall.astype("datetime64[D]"), wall.astype("datetime64[M]")
        steps, month_steps = np.diff(wall) / _ONE_DAY, np.diff(months).astype(int)
        if len(steps) and _are_business_days(days, steps):
            return cls("business_day", 1.0, last, zone)
        if len(steps) and np.ptp(month_steps) == 0 and steps.min() > 25:
            is_one_day = not np.ptp((days - months) / _ONE_DAY)
            are_ends = _end_months(days, 1 if is_one_day else 4)
            if is_one_day or are_ends or np.ptp(steps) > 0.5:
                return cls("month_end" if are_ends else "month", float(month_steps[0]), last, zone)
        if len(steps) and np.ptp(steps) == 0 and steps[0] == round(steps[0]):
            return cls("day", float(steps[0]), last, zone)
        return cls("date", round(mean_step(seconds), 6), last, zone)

    @classmethod
    def of_calendar(cls, seconds: Array, zone: str | None) -> Self | None:
        """At the first of these dates, if they are business days or months with some left out."""
        days = _on_the_wall(seconds, zone).astype("datetime64[D]")
        usual, first = float(np.median(np.diff(seconds))) / DAY, float(seconds[0])
        if 0.9 < usual < 1.1 and np.is_busday(days).all():
            return cls("business_day", 1.0, first, zone)
        if (n_months := round(usual / 30.44)) and abs(usual / n_months - 30.44) < 0.95:
            unit = "month_end" if _end_months(days, 4) else "month"
            return cls(unit, float(n_months), first, zone)
        return None

    def advanced(self, n_samples: int) -> Self:
        return replace(self, n_since=self.n_since + n_samples)

    def ending_at(self, stamp: float) -> Self:
        return replace(self, last=stamp, n_since=0)

    def ahead(self, n_samples: Array) -> Array:
        """The stamps so many samples after the latest, as numbers."""
        steps = (self.n_since + n_samples) * self.step
        if self.unit in (*_NUMBERS, "duration", "date"):
            return self.last + steps
        (wall,), whole = _on_the_wall(np.array([self.last]), self.zone), steps.astype(int)
        day, month = wall.astype("datetime64[D]"), wall.astype("datetime64[M]")
        if self.unit == "day":
            days = day + whole * _ONE_DAY
        elif self.unit == "business_day":
            days = np.busday_offset(day, whole, roll="backward")
        else:
            months = month + whole * _ONE_MONTH
            days = (months + _ONE_MONTH).astype(day.dtype) - _ONE_DAY
            if self.unit == "month":
                days = np.minimum(days, months.astype(day.dtype) + (day - month))
        later = days + (wall - day)
        if self.zone:
            zone = _zone_named(self.zone)
            return np.array([stamp.replace(tzinfo=zone).timestamp() for stamp in later.tolist()])
        return later.astype(np.int64) / 1e6

    def on_the_wall(self, n_samples: Array) -> Array:
        """`ahead`, for dates, in the seconds that a clock in their zone shows."""
        return _on_the_wall(self.ahead(n_samples), self.zone).astype(np.int64) / 1e6

    def stamps(self, last: int, first: int = 1) -> pa.Array:
        """Of the samples from ``first`` to ``last`` after the latest, in the record's own type."""
        later = self.ahead(np.arange(first, last + 1))
        if self.unit in _NUMBERS:
            return pa.array(later.round().astype(np.int64) if self.unit == "whole" else later)
        kind = pa.duration("us") if self.unit == "duration" else pa.timestamp("us", self.zone)
        return pa.array(_microseconds(later), kind)

    @property
    def customary_seasons(self) -> list[int]:
        """A day, a week and a year, in samples."""
        if self.unit in _NUMBERS:
            return []
        cycles = {"business_day": [5, 261], "day": [7, 365.25], "month": [12], "month_end": [12]}
        lengths = np.array(cycles.get(self.unit, [DAY, 7 * DAY])) / (self.step or np.inf)
        return [round(n) for n in lengths if n >= 2 and abs(n - round(n)) < 0.01 * n]


def mean_step(stamps: Array) -> float:
    return float((stamps[-1] - stamps[0]) / max(len(stamps) - 1, 1))


def _microseconds(seconds: Array) -> Array:
    return np.round(seconds * 1e6).astype(np.int64)


def _zone_named(name: str) -> tzinfo | None:
    """Arrow's own zones have no summer time after 2037."""
    return datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else ZoneInfo(name)


def _on_the_wall(seconds: Array, zone: str | None) -> Array:
    stamps = _microseconds(seconds).astype("datetime64[us]")
    if zone is None:
        return stamps
    rules = _zone_named(zone)
    local = (stamp.replace(tzinfo=UTC).astimezone(rules) for stamp in stamps.tolist())
    return np.array([stamp.replace(tzinfo=None) for stamp in local], stamps.dtype)


def _end_months(days: Array, n_last: int) -> bool:
    """Whether each is among the last so many days of its month."""
    return bool(((days + n_last * _ONE_DAY).astype("M8[M]") > days.astype("M8[M]")).all())


def _are_business_days(days: Array, steps: Array) -> bool:
    """Every weekday in turn, across at least one weekend."""
    if set(steps.tolist()) != {1, 3}:
        return False
    return bool(np.is_busday(days).all() and (np.busday_count(days[:-1], days[1:]) == 1).all())

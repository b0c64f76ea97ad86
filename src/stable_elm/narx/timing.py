"""Time stamps of every kind, checked for even spacing within a record and from one to the next."""

from typing import Any

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array
from stable_elm.tables.encode.columns import arrow_columns, as_times, plain
from stable_elm.tables.encode.frames import as_frame, in_memory

GAP_REMEDY = " A record cannot have gaps: fill them, or split it there into separate records."
_TOLERANCE = 0.05
_DAY = 86_400.0
_MONTH, _BUSINESS_DAY = 28 * _DAY, 7 * _DAY / 5


def timing(time: Any, signal: Any) -> tuple[float | None, float | None]:
    """The sample time and the last stamp, from ``time`` or from a pandas index."""
    is_index = time is None
    if is_index and not hasattr(signal, "iloc"):
        return None, None
    stamps = _stamps(signal.index if is_index else time, is_index)
    if stamps.dtype.kind not in "fiuMm" or len(stamps) == 0:
        return None, None
    is_row_number, is_date = is_index and stamps.dtype.kind in "iu", stamps.dtype.kind == "M"
    if stamps.dtype.kind in "Mm":
        stamps = stamps.astype("datetime64[us]") if is_date else stamps
        stamps = (stamps - np.zeros((), stamps.dtype)) / np.timedelta64(1, "s")
    stamps = stamps.astype(float)
    if is_date and _are_business_days(stamps):
        return _BUSINESS_DAY, float(stamps[-1])
    _check_even(steps := np.diff(stamps), "index" if is_index else "time stamps")
    if is_row_number or np.isnan(stamps[-1]):
        return None, None
    return float(steps.mean()) if len(steps) else None, float(stamps[-1])


def _stamps(time: Any, is_index: bool) -> Array:
    """An index of other text, such as names, stays as it is."""
    time = in_memory(time)
    if as_frame(time) is not None or np.ndim(time) == 2:
        column, *others = arrow_columns(time if as_frame(time) is not None else np.asarray(time))
        if others:
            raise ValueError(f"time must be one column; got {1 + len(others)}.")
        time = time.iloc[:, 0] if hasattr(time, "iloc") else column
    stamps = np.asarray(getattr(time, "values", time))  # `values` drops pandas' time zone
    if stamps.dtype.kind in "fiuMm":
        return stamps
    cells = [own.start_time if hasattr(own, "start_time") else own for own in stamps.tolist()]
    column = arrow_columns(np.fromiter(cells, object, len(cells))[:, None])[0]
    if pa.types.is_string(column.type):
        try:
            column = as_times(plain(column))
        except pa.ArrowInvalid:
            if is_index:
                return stamps
            return stamps.astype("datetime64[us]")  # NumPy also reads months, or names the fault
    return np.asarray(column.to_numpy(zero_copy_only=False))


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
            f"{steps[at]:g}, where most are {usual:g}. Resample uneven stamps.{GAP_REMEDY}"
        )


def _days(seconds: Any) -> Any:
    return np.floor_divide(seconds, _DAY).astype(int).astype("datetime64[D]")


def _are_business_days(stamps: Array) -> bool:
    """Every weekday in turn, across at least one weekend."""
    steps = np.diff(stamps) / _DAY
    if not (np.isin(steps, (1, 3)).all() and (steps == 3).any() and (steps == 1).any()):
        return False
    days = _days(stamps)
    return bool(np.is_busday(days).all() and (np.busday_count(days[:-1], days[1:]) == 1).all())


def check_sample_time(found: float | None, expected: float | None) -> None:
    if not (found and expected):
        return
    is_few_business_days = expected == _BUSINESS_DAY and found in (_DAY, 3 * _DAY)
    if abs(found / expected - 1) > _tolerance(expected) and not is_few_business_days:
        raise ValueError(
            f"The sample time is {found:g}, but the model's is {expected:g}. Resample the record."
        )


def check_continues(last: float, end: float, n_samples: int, sample_time: float) -> None:
    """That ``n_samples`` up to the stamp ``end`` come straight after the stamp ``last``."""
    gap = (end - last) / sample_time - n_samples
    if sample_time == _BUSINESS_DAY:
        gap = int(np.busday_count(_days(last), _days(end))) - n_samples
    if abs(gap) > 0.5:
        raise ValueError(
            f"This batch is {gap:+.3g} samples from continuing the last. Pass new_record=True if "
            "there is a gap."
        )

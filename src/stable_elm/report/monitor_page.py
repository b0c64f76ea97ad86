"""The page for a monitored stream: its alarms, its errors, and the inputs that raised any."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.files import PathLike
from stable_elm.dynamics.prepare import runs_of
from stable_elm.monitoring.alarms import RECENT, Alarm, running_mean
from stable_elm.monitoring.observed import COVERAGE, Observed, ObservedOutput
from stable_elm.report.drawing import BLUE, GREY, label, time_axis
from stable_elm.report.page import Section, picture, write_page

_MOST_POINTS, _MOST_INPUTS, _MOST_SPANS = 3000, 6, 200


def write_monitor_page(
    path: PathLike,
    stream: Observed,
    alarms: list[Alarm],
    time: Array,
    summary: str,
    warnings: Sequence[str],
) -> None:
    inputs, outputs = stream
    rows = [
        {
            "reason": own.reason,
            "first": _as_text(time[np.argmax(own.is_on)]),
            "rows": int(own.is_on.sum()),
            "still_on": bool(own.is_on[-1]),
        }
        for own in alarms
    ]
    sections = [Section("Alarms", "" if rows else "None.", rows, warnings=warnings)]

    def drawn(caption: str, draw: Any, own: Any, name: str) -> Any:
        flags = [each.is_on for each in alarms if each.label == name]
        is_on = np.any([np.zeros(len(time), bool), *flags], axis=0)
        return picture(
            caption + " Red marks an alarm." * bool(flags),
            _against_time,
            time,
            is_on,
            draw,
            own,
            is_wide=True,
        )

    for own in (own for own in outputs if not np.isnan(own.is_missed).all()):
        recent, is_class = f"over the last {RECENT} measurements", own.score is None
        share = "classed rightly" if is_class else "within their 95% intervals"
        pictures = [drawn(f"The share {share}, {recent}.", _coverage, own, own.label)]
        if not is_class:
            caption = f"Measured less predicted, and its mean {recent}."
            pictures.insert(0, drawn(caption, _errors, own, own.label))
        sections.append(Section(own.label, pictures=pictures))
    faulty = [j for j, name in enumerate(inputs.labels) if any(own.label == name for own in alarms)]
    if pictures := [
        drawn(
            f"The input {inputs.labels[j]}.",
            _input,
            (inputs.values[:, j], inputs.labels[j]),
            inputs.labels[j],
        )
        for j in faulty[:_MOST_INPUTS]
        if not np.isnan(inputs.values[:, j]).all()
    ]:
        sections.append(Section("Inputs", pictures=pictures))
    write_page(path, "Monitoring " + ", ".join(own.label for own in outputs), summary, sections)


def _as_text(stamp: Any) -> str:
    return str(stamp.astype("datetime64[us]").item() if stamp.dtype.kind == "M" else stamp)


def _against_time(ax: Axes, time: Array, is_on: Array, draw: Any, own: Any) -> None:
    draw(ax, time, own)
    for start, stop in runs_of(is_on)[:_MOST_SPANS]:
        ax.axvspan(
            time[start], time[min(stop, len(time) - 1)], color="tab:red", alpha=0.13, linewidth=0
        )
    time_axis(ax, time)


def _thinned(positions: Array) -> Array:
    return positions[:: max(len(positions) // _MOST_POINTS, 1)]


def _errors(ax: Axes, time: Array, output: ObservedOutput) -> None:
    shown = _thinned(np.flatnonzero(~np.isnan(output.error)))
    ax.axhline(0, color="black", linewidth=0.6)
    ax.plot(time[shown], output.error[shown], ".", color=GREY, markersize=4)
    ax.plot(time[shown], running_mean(output.error)[shown], color=BLUE)
    ax.set(ylabel="error")


def _coverage(ax: Axes, time: Array, output: ObservedOutput) -> None:
    shown = _thinned(np.flatnonzero(~np.isnan(output.is_missed)))
    if output.score is not None:
        ax.axhline(COVERAGE, color="black", linewidth=0.6)
    ax.plot(time[shown], running_mean(1 - output.is_missed)[shown], color=BLUE)
    ax.set(ylabel="coverage", ylim=(-0.02, 1.02))


def _input(ax: Axes, time: Array, named: tuple[Array, str]) -> None:
    shown = _thinned(np.arange(len(time)))
    ax.plot(time[shown], named[0][shown], color="black", linewidth=0.7)
    ax.set(ylabel=label(named[1]))

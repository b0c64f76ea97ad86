"""The page for a monitored stream: its alarms, its errors, and the inputs that raised any."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.files import PathLike
from stable_elm.dynamics.records.prepare import runs_of
from stable_elm.evaluation.monitor.alarms import RECENT, Alarm, running_mean
from stable_elm.evaluation.monitor.observed import COVERAGE, Observed, ObservedOutput
from stable_elm.report.drawing import BLUE, GREY, time_axis
from stable_elm.report.page import Section, picture, write_page
from stable_elm.report.ticks import label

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
            "reason": alarm.reason,
            "first": _as_text(time[np.argmax(alarm.is_on)]),
            "rows": int(alarm.is_on.sum()),
            "still_on": bool(alarm.is_on[-1]),
        }
        for alarm in alarms
    ]
    sections = [Section("Alarms", "" if rows else "None.", rows, warnings=warnings)]

    def drawn(caption: str, draw: Any, values: Any, name: str) -> Any:
        flags = [alarm.is_on for alarm in alarms if alarm.label == name]
        is_on = np.any([np.zeros(len(time), bool), *flags], axis=0)
        return picture(
            caption + " Red marks an alarm." * bool(flags),
            _against_time,
            time,
            is_on,
            draw,
            values,
            is_wide=True,
        )

    for output in (output for output in outputs if not np.isnan(output.is_missed).all()):
        recent, is_class = f"over the last {RECENT} measurements", output.score is None
        share = "classed rightly" if is_class else "within their 95% intervals"
        pictures = [drawn(f"The share {share}, {recent}.", _coverage, output, output.label)]
        if not is_class:
            caption = f"Measured less predicted, and its mean {recent}."
            pictures.insert(0, drawn(caption, _errors, output, output.label))
        sections.append(Section(output.label, pictures=pictures))
    faulty = [
        j for j, name in enumerate(inputs.labels) if any(alarm.label == name for alarm in alarms)
    ]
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
    write_page(
        path, "Monitoring " + ", ".join(output.label for output in outputs), summary, sections
    )


def _as_text(stamp: Any) -> str:
    return str(stamp.astype("datetime64[us]").item() if stamp.dtype.kind == "M" else stamp)


def _against_time(ax: Axes, time: Array, is_on: Array, draw: Any, axes: Any) -> None:
    draw(ax, time, axes)
    for start, stop in runs_of(is_on)[:_MOST_SPANS]:
        ax.axvspan(
            time[start], time[min(stop, len(time) - 1)], color="tab:red", alpha=0.13, linewidth=0
        )
    time_axis(ax, time)


def _subsample(positions: Array) -> Array:
    return positions[:: max(len(positions) // _MOST_POINTS, 1)]


def _errors(ax: Axes, time: Array, output: ObservedOutput) -> None:
    shown = _subsample(np.flatnonzero(~np.isnan(output.error)))
    ax.axhline(0, color="black", linewidth=0.6)
    ax.plot(time[shown], output.error[shown], ".", color=GREY, markersize=4)
    ax.plot(time[shown], running_mean(output.error)[shown], color=BLUE)
    ax.set(ylabel="error")


def _coverage(ax: Axes, time: Array, output: ObservedOutput) -> None:
    shown = _subsample(np.flatnonzero(~np.isnan(output.is_missed)))
    if output.score is not None:
        ax.axhline(COVERAGE, color="black", linewidth=0.6)
    ax.plot(time[shown], running_mean(1 - output.is_missed)[shown], color=BLUE)
    ax.set(ylabel="coverage", ylim=(-0.02, 1.02))


def _input(ax: Axes, time: Array, named: tuple[Array, str]) -> None:
    shown = _subsample(np.arange(len(time)))
    ax.plot(time[shown], named[0][shown], color="black", linewidth=0.7)
    ax.set(ylabel=label(named[1]))

"""The page for a dynamic model: a free run against the measurements, and residual tests."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.files import PathLike
from stable_elm._runtime.state import state_of
from stable_elm.dynamics.checks import Run, correlations
from stable_elm.report.drawing import BLUE, GREY, label, time_axis
from stable_elm.report.page import Section, picture, write_page
from stable_elm.report.plant_responses import response_section

_MOST_SAMPLES_DRAWN = 3000


def write_plant_page(
    path: PathLike, model: Any, run: Run, summary: str, warnings: Sequence[str]
) -> None:
    channels = state_of(model).channels
    text = (
        "Fit is 100 (1 − RMSE / standard deviation): 100 is perfect, and 0 no better than the mean."
    )
    sections = [
        Section("Free-run error", text, run.scores(channels.output_labels), warnings=warnings)
    ]
    for j, name in enumerate(channels.output_labels):
        residuals = run.residuals[:, j]
        known = residuals[~np.isnan(residuals)]
        shown = f" The first {_MOST_SAMPLES_DRAWN:,} samples are drawn." * (
            len(run.time) > _MOST_SAMPLES_DRAWN
        )
        pictures = [
            picture(
                f"The simulation sees no measured output after its start.{shown}",
                _simulation,
                run,
                j,
                name,
                is_wide=True,
            ),
            picture(
                "Autocorrelation of one-step residuals. Bars beyond the grey band show coloured "
                "noise or missed dynamics.",
                _correlation,
                known,
                known,
            ),
        ]
        pictures += [
            picture(
                f"Correlation of the residuals with earlier {source}. Bars beyond the band show "
                "an effect that the model misses.",
                _correlation,
                residuals,
                u,
            )
            for source, u in zip(channels.input_labels, run.u.T, strict=True)
        ]
        sections.append(Section(name, pictures=pictures))
    if channels.n_inputs and run.repeated is None:
        sections.append(response_section(state_of(model)))
    write_page(path, "Dynamic model of " + ", ".join(channels.output_labels), summary, sections)


def _simulation(ax: Axes, run: Run, output: int, name: str) -> None:
    shown, time = (slice(_MOST_SAMPLES_DRAWN), output), run.time[:_MOST_SAMPLES_DRAWN]
    ax.fill_between(
        time, run.lower[shown], run.upper[shown], color=BLUE, alpha=0.2, linewidth=0, label="band"
    )
    dots = "." if np.isnan(run.measured[shown]).any() else ""
    ax.plot(
        time,
        run.measured[shown],
        color="black",
        marker=dots,
        linewidth=0.8,
        label="measured",
        zorder=3,
    )
    if run.repeated is not None:
        ax.plot(time, run.repeated[shown], "--", color=GREY, linewidth=1, label="last season")
    ax.plot(time, run.simulated[shown], color=BLUE, linewidth=1.2, label="simulated")
    ax.legend(frameon=False, ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1))
    ax.set(ylabel=label(name))
    time_axis(ax, time)


def _correlation(ax: Axes, residuals: Array, other: Array) -> None:
    lags, values = correlations(residuals, other)
    n_known = np.count_nonzero(~np.isnan(residuals))
    first, chance = int(other is residuals), 2.576 / np.sqrt(n_known)  # 99% if white
    ax.axhspan(-chance, chance, color=GREY, alpha=0.18, linewidth=0)
    ax.bar(lags[first:], values[first:], color=BLUE, width=0.6)
    ax.set(xlabel="lag", ylabel="correlation")

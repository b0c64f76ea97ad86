"""The page for a dynamic model: a free run against the measurements, and residual tests."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.files import PathLike
from stable_elm._runtime.state import state_of
from stable_elm.dynamics.diagnostics import Run, correlations
from stable_elm.report.drawing import BLUE, GREY, banded_run, time_axis
from stable_elm.report.page import Picture, Section, picture, write_page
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
        sections.append(
            Section(name, pictures=list(_pictures(run, j, name, channels.input_labels)))
        )
    if run.tests:
        text = "A test that fails shows something in the one-step errors that the model misses."
        sections.append(Section("Residual tests", text, run.tests))
    if channels.n_inputs and run.repeated is None:
        sections.insert(1, response_section(state_of(model)))
    write_page(path, "Dynamic model of " + ", ".join(channels.output_labels), summary, sections)


def _pictures(run: Run, output: int, name: str, inputs: list[str]) -> Iterator[Picture]:
    caption = "The simulation sees no measured output after its start."
    if len(run.time) > _MOST_SAMPLES_DRAWN:
        caption += f" The first {_MOST_SAMPLES_DRAWN:,} samples are drawn."
    yield picture(caption, _simulation, run, output, name, is_wide=True)
    residuals = run.residuals[:, output]
    caption = "Autocorrelation of one-step residuals. Bars beyond the grey band show coloured "
    known = residuals[~np.isnan(residuals)]
    yield picture(f"{caption}noise or missed dynamics.", _correlation, known, known)
    for source, u in zip(inputs, run.u.T, strict=True):
        caption = f"Correlation of the residuals with earlier {source}. Bars beyond the band show "
        yield picture(f"{caption}an effect that the model misses.", _correlation, residuals, u)


def _simulation(ax: Axes, run: Run, output: int, name: str) -> None:
    shown, time = (slice(_MOST_SAMPLES_DRAWN), output), run.time[:_MOST_SAMPLES_DRAWN]
    lines = {"measured": run.measured, "last season": run.repeated, "simulated": run.simulated}
    curves = {title: (time, y[shown]) for title, y in lines.items() if y is not None}
    banded_run(ax, (time, run.lower[shown], run.upper[shown]), curves, name)
    time_axis(ax, time)


def _correlation(ax: Axes, residuals: Array, other: Array) -> None:
    lags, values = correlations(residuals, other)
    n_known = np.count_nonzero(~np.isnan(residuals))
    first, chance = int(other is residuals), 2.576 / np.sqrt(n_known)  # 99% if white
    ax.axhspan(-chance, chance, color=GREY, alpha=0.18, linewidth=0)
    ax.bar(lags[first:], values[first:], color=BLUE, width=0.6)
    ax.set(xlabel="lag", ylabel="correlation")

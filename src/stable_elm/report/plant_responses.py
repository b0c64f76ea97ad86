"""A plant model's gains, its matrix of step responses, and its Bode plots."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from stable_elm._numerics.arrays import Array
from stable_elm.dynamics.fitted import FittedPlant
from stable_elm.dynamics.responses import Responses, with_ranges
from stable_elm.report.drawing import BLUE, GREY
from stable_elm.report.page import Section, picture
from stable_elm.report.ticks import label

_TITLE = "Response to small moves"
_MOST_INPUTS_ACROSS, _COVERAGE = 4, 0.95


def response_section(plant: FittedPlant) -> Section:
    try:
        responses = Responses.of(plant)
    except ValueError:
        return Section(_TITLE, "The model has no equilibrium in its training range to move from.")
    inputs, outputs = plant.channels.input_labels, plant.channels.output_labels
    caption, pictures = "Each output after a rise of 1 in each input, with a 95% band.", []
    for first in range(0, len(inputs), _MOST_INPUTS_ACROSS):
        grid = len(outputs), len(inputs[first : first + _MOST_INPUTS_ACROSS])
        pictures.append(picture(caption, _steps, plant, responses, first, is_wide=True, grid=grid))
    cycles, gains = responses.frequency_response()
    frequencies = cycles / (plant.sample_time or 1.0)
    for name, of_output in zip(outputs, gains.swapaxes(0, 1), strict=True):
        sizes = np.maximum(abs(of_output), 1e-6 * abs(of_output).max() + 1e-300)
        curves = {
            "gain, dB": 20 * np.log10(sizes),
            "phase, degrees": np.degrees(np.unwrap(np.angle(of_output), axis=0)),
        }
        for quantity, values in curves.items():
            pictures.append(
                picture(f"Bode plot of {name}.", _bode, frequencies, values, quantity, inputs)
            )
    point = ", ".join(f"{name} = {u:.4g}" for name, u in zip(inputs, responses.u0, strict=True))
    text = f"About the equilibrium at {point}. The intervals hold 95%, and {plant.time_unit}."
    return Section(
        _TITLE, text, with_ranges(responses.table(plant, _COVERAGE).to_pylist()), pictures
    )


def _steps(axes: Any, plant: FittedPlant, responses: Responses, first: int) -> None:
    settled = np.nan_to_num(responses.dead_times + 5 * responses.time_constants).max()
    n = int(np.clip(settled, 20, len(responses.steps)))
    times, channels = np.arange(n) * (plant.sample_time or 1.0), plant.channels
    for (i, column), ax in np.ndenumerate(axes):
        step, rise = (
            responses.steps[:n, i, j := first + column],
            np.zeros((n + 1, channels.n_inputs)),
        )
        rise[1:, j] = 1
        if known := plant.uncertainty:
            deviation = np.hypot(known.of_run(rise, 1)[:, i], known.relative[i] * step)
            half_width = ndtri((1 + _COVERAGE) / 2) * deviation
            ax.fill_between(
                times, step - half_width, step + half_width, color=BLUE, alpha=0.2, linewidth=0
            )
        ax.axhline(0, color=GREY, linewidth=0.8)
        ax.plot(times, step, color=BLUE)
        ax.set(
            title=label(channels.input_labels[j]) * (i == 0), xlabel="time" * (i == len(axes) - 1)
        )
        ax.set_ylabel(label(channels.output_labels[i]) * (column == 0))


def _bode(ax: Axes, frequencies: Array, values: Array, quantity: str, inputs: list[str]) -> None:
    lines = ax.plot(frequencies, values, linewidth=1.2)
    ax.set(xlabel="cycles per unit of time", xscale="log", ylabel=quantity)
    ax.legend(lines, [label(f"from {name}") for name in inputs], frameon=False)

"""The step response and Bode plot of a plant model."""

import numpy as np
from matplotlib.axes import Axes

from stable_elm._numerics.arrays import Array
from stable_elm.dynamics.fitted import FittedPlant
from stable_elm.dynamics.responses import Responses
from stable_elm.report.drawing import label
from stable_elm.report.page import Section, picture

_TITLE = "Response to small moves"


def response_section(plant: FittedPlant) -> Section:
    try:
        responses = Responses.of(plant)
    except ValueError:
        return Section(_TITLE, "The model has no equilibrium in its training range to move from.")
    inputs, is_timed = plant.channels.input_labels, bool(plant.sample_time)
    clock = ("time", "cycles per unit of time") if is_timed else ("samples", "cycles per sample")
    pictures = []
    for j, name in enumerate(plant.channels.output_labels):
        gains = responses.gains[:, j]
        decibels = 20 * np.log10(np.maximum(abs(gains), 1e-12 * abs(gains).max() + 1e-300))
        degrees = np.degrees(np.unwrap(np.angle(gains), axis=0))
        curves = [
            (
                f"Step response of {name}, to a rise of 1.",
                responses.steps[:, j],
                f"change in {name}",
            ),
            (f"Bode plot of {name}: gain.", decibels, "gain, dB"),
            (f"Bode plot of {name}: phase.", degrees, "phase, degrees"),
        ]
        for number, (caption, values, quantity) in enumerate(curves):
            axis = (
                (responses.frequencies, clock[1], "log")
                if number
                else (responses.times, clock[0], "linear")
            )
            pictures.append(picture(caption, _curves, *axis, values, quantity, inputs))
    point = ", ".join(
        f"{name} = {value:.4g}" for name, value in zip(inputs, responses.u0, strict=True)
    )
    return Section(
        _TITLE, f"The model, linearized about its equilibrium at {point}.", pictures=pictures
    )


def _curves(
    ax: Axes, x: Array, unit: str, scale: str, values: Array, quantity: str, inputs: list[str]
) -> None:
    lines = ax.plot(x, values, linewidth=1.2)
    ax.set(xlabel=unit, xscale=scale, ylabel=label(quantity))
    ax.legend(lines, [label(f"from {name}") for name in inputs], frameon=False)

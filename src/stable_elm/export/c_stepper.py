"""The C interface that every plant model has, with the meaning of `Stepper`."""

from typing import Any

import numpy as np

from stable_elm.export.c_functions import Source
from stable_elm.export.c_header import text_list
from stable_elm.narx.state import PlantState

_DECLARATIONS = """typedef struct {{
{members}
}} {own}state;

/* Start from {OWN}N_INITIAL samples of the inputs and of the outputs, oldest first. */
void {own}start({own}state *state, const {real} *u_past, const {real} *y_past);

/* Advance by one sample: take u[t] and write y[t]. y_previous is the measured y[t - 1], or NULL to
 * run free. Returns 0, or 1 if a signal is outside its training range. Returns -1 if a signal is
 * not finite or the run has diverged; y is then NaN, and the state is as it was. */
int {own}step({own}state *state, const {real} *u, const {real} *y_previous, {real} *y);"""


def shared_names(source: Source, plant: PlantState) -> dict[str, Any]:
    """For the templates. ``known`` and ``bounded`` hold the lower limits, then the upper."""
    envelope = plant.envelope
    return _names(source) | {
        "stride": plant.channels.n_outputs + plant.channels.n_inputs,
        "known": source.table(np.array(envelope.limits(envelope.margin))),
        "bounded": source.table(np.array(envelope.limits(envelope.diverged))),
    }


def _names(source: Source) -> dict[str, Any]:
    return {"own": f"{source.prefix}_", "OWN": f"{source.prefix.upper()}_", "real": source.real}


def interface(source: Source, plant: PlantState, members: str) -> tuple[list[str], str]:
    """The header's definitions and declarations. ``members`` are those of the state struct."""
    channels, upper = plant.channels, source.prefix.upper()
    definitions = [
        f"#define {upper}_N_INPUTS {channels.n_inputs}",
        f"#define {upper}_N_OUTPUTS {channels.n_outputs}",
        f"#define {upper}_N_INITIAL {plant.n_initial}",
        text_list(f"{upper}_OUTPUT_NAMES", channels.output_labels),
    ]
    if channels.n_inputs:
        definitions.append(text_list(f"{upper}_INPUT_NAMES", channels.input_labels))
    if plant.sample_time:
        definitions.append(f"#define {upper}_SAMPLE_TIME {plant.sample_time:.10g}")
    note = "\n\n/* A soft sensor ignores y_past and y_previous: pass NULL. */" * plant.is_sensor
    return definitions, _DECLARATIONS.format(members=members, **_names(source)) + note

"""A NARX model as a C step function, with the meaning of `Stepper.step`."""

import numpy as np

from stable_elm.export.c_functions import Source
from stable_elm.export.c_header import text_list
from stable_elm.export.program import Program
from stable_elm.narx.identification import Identified

_DECLARATIONS = """/* The latest samples, oldest first. Each is the outputs, then the inputs. */
typedef struct {{
    {real} samples[{n_kept}];
}} {own}state;

/* Start from {OWN}N_INITIAL samples of the inputs and of the outputs, oldest first. */
void {own}start({own}state *state, const {real} *u_past, const {real} *y_past);

/* Advance by one sample: take u[t] and write y[t]. y_previous is the measured y[t - 1], or NULL to
 * run free. Returns 0, or 1 if a signal is outside its training range. Returns -1 if a signal is
 * not finite or the run has diverged; y is then NaN, and the state is as it was. */
int {own}step({own}state *state, const {real} *u, const {real} *y_previous, {real} *y);"""

_FUNCTIONS = """void {own}start({own}state *state, const {real} *u_past, const {real} *y_past)
{{
    for (long t = 0; t < {OWN}N_INITIAL; t++) {{
        {real} *sample = state->samples + t * {stride};
        for (long j = 0; j < {OWN}N_OUTPUTS; j++) sample[j] = y_past[t * {OWN}N_OUTPUTS + j];
        for (long j = 0; j < {OWN}N_INPUTS; j++)
            sample[{OWN}N_OUTPUTS + j] = u_past[t * {OWN}N_INPUTS + j];
    }}
}}

int {own}step({own}state *state, const {real} *u, const {real} *y_previous, {real} *y)
{{
    const long n_past = {OWN}N_INITIAL * {stride};
    {real} window[({OWN}N_INITIAL + 1) * {stride}] = {{0}}, regressors[{n_regressors}];
    {real} *newest = window + n_past;
    int is_outside = 0, is_refused = 0;
    for (long i = 0; i < n_past; i++) window[i] = state->samples[i];
    for (long j = 0; n_past && y_previous && j < {OWN}N_OUTPUTS; j++)
        window[n_past - {stride} + j] = y_previous[j];
    for (long j = 0; j < {OWN}N_INPUTS; j++) newest[{OWN}N_OUTPUTS + j] = u[j];
    for (long i = 0; i < {n_regressors}; i++) regressors[i] = window[{positions}[i]];
    {own}regress(regressors, newest);

    for (long i = 0; i < n_past + {stride}; i++) is_refused |= !isfinite(window[i]);
    for (long j = 0; j < {OWN}N_OUTPUTS; j++)
        is_refused |= newest[j] < {bounded}[j] || newest[j] > {bounded}[{stride} + j];
    for (long j = 0; j < {stride}; j++)
        is_outside |= newest[j] < {known}[j] || newest[j] > {known}[{stride} + j];
    for (long j = 0; j < {OWN}N_OUTPUTS; j++) y[j] = is_refused ? ({real})NAN : newest[j];
    if (is_refused) return -1;
    for (long i = 0; i < n_past; i++) state->samples[i] = window[{stride} + i];
    return is_outside;
}}"""


def add_stepper(source: Source, program: Program, plant: Identified) -> tuple[list[str], str]:
    """Returns the header's definitions and declarations."""
    channels, envelope, upper = plant.channels, plant.envelope, source.prefix.upper()
    stride = channels.n_outputs + channels.n_inputs
    positions = plant.lags.positions(channels.n_inputs, channels.n_outputs, stride)
    source.function(
        source.filled("static void {own}regress(const {real} *x, {real} *out)"), program.outputs[0]
    )
    names = {
        "own": f"{source.prefix}_",
        "OWN": f"{upper}_",
        "real": source.real,
        "stride": stride,
        "n_kept": max(plant.lags.depth, 1) * stride,
        "n_regressors": len(positions),
        "positions": source.table(positions),
        "known": source.table(np.array(envelope.limits(envelope.margin))),
        "bounded": source.table(np.array(envelope.limits(envelope.diverged))),
    }
    source.add("stepper", _FUNCTIONS.format(**names))
    source.stack_bytes += ((plant.lags.depth + 1) * stride + len(positions)) * source.dtype.itemsize
    definitions = [
        f"#define {upper}_N_INPUTS {channels.n_inputs}",
        f"#define {upper}_N_OUTPUTS {channels.n_outputs}",
        f"#define {upper}_N_INITIAL {plant.lags.depth}",
        text_list(f"{upper}_OUTPUT_NAMES", channels.output_labels),
    ]
    if channels.n_inputs:
        definitions.append(text_list(f"{upper}_INPUT_NAMES", channels.input_labels))
    if plant.sample_time:
        definitions.append(f"#define {upper}_SAMPLE_TIME {plant.sample_time:.10g}")
    return definitions, _DECLARATIONS.format(**names)

"""A seasonal model as a C step function. Each member is one difference equation."""

import numpy as np

from stable_elm.export.c_functions import Source
from stable_elm.export.c_stepper import interface, shared_names
from stable_elm.narx.linear_system import difference_equation
from stable_elm.narx.series.fitted import Seasonal

_FUNCTIONS = """static {real} {own}inner({real} y, long j)
{{
    return {floor}[j] > 0 ? log{f}(y <= 0 ? {floor}[j] : y) : y;
}}

void {own}start({own}state *state, const {real} *u_past, const {real} *y_past)
{{
    for (long m = 0; m < {n_members}; m++)
        for (long t = 0; t < {OWN}N_INITIAL; t++) {{
            {real} *sample = state->samples[m] + t * {stride};
            for (long j = 0; j < {k}; j++) sample[j] = {own}inner(y_past[t * {k} + j], j);
            for (long j = {k}; j < {stride}; j++) sample[j] = u_past[t * {OWN}N_INPUTS + j - {k}];
        }}
}}

int {own}step({own}state *state, const {real} *u, const {real} *y_previous, {real} *y)
{{
    const long kept = ({OWN}N_INITIAL - 1) * {stride};
    {real} ends[{n_members}][2 * {stride}], now[{stride}] = {{0}}; /* samples t - 1 and t; and t */
    int is_outside = 0, is_refused = 0;
    for (long j = {k}; j < {stride}; j++) now[j] = u[j - {k}];
    for (long m = 0; m < {n_members}; m++) {{
        {real} *end = ends[m];
        for (long j = 0; j < {stride}; j++) {{
            end[j] = state->samples[m][kept + j];
            if (y_previous && j < {k}) end[j] = {own}inner(y_previous[j], j);
            end[{stride} + j] = now[j];
        }}
        for (long j = 0; j < {k}; j++) {{
            {real} sum = {constants}[m * {k} + j];
            for (long i = {starts}[m * {k} + j]; i < {starts}[m * {k} + j + 1]; i++) {{
                long at = {positions}[i];
                sum += {weights}[i] * (at < kept ? state->samples[m][at] : end[at - kept]);
            }}
            end[{stride} + j] = sum;
            now[j] += ({floor}[j] > 0 ? exp{f}(sum) : sum) / {n_members};
        }}
        for (long j = 0; j < 2 * {stride}; j++) is_refused |= !isfinite(end[j]);
    }}

    for (long j = 0; j < {k}; j++)
        is_refused |= now[j] < {bounded}[j] || now[j] > {bounded}[{stride} + j];
    for (long j = 0; j < {stride}; j++)
        is_outside |= now[j] < {known}[j] || now[j] > {known}[{stride} + j];
    for (long j = 0; j < {k}; j++) y[j] = is_refused ? ({real})NAN : now[j];
    if (is_refused) return -1;
    for (long m = 0; m < {n_members}; m++)
        for (long i = 0, from = {stride}; i < kept + {stride}; i++, from++)
            state->samples[m][i] = from < kept ? state->samples[m][from] : ends[m][from - kept];
    return is_outside;
}}"""


def add_seasonal(source: Source, plant: Seasonal) -> tuple[list[str], str]:
    """Returns the header's parts."""
    m, k, n_members = plant.channels.n_inputs, plant.channels.n_outputs, len(plant.members)
    positions, weights, constants = [], [], []
    for own in plant.members:
        a, b, c = difference_equation(own.estimator._state, own.view, own.lags, m)
        later = (plant.n_initial - own.n_initial) * (k + m)
        positions += [own.lags.positions(m, k, k + m) + later] * k
        weights += [np.append(a[:, j], b[:, j]) for j in range(k)]
        constants.append(c)
    tables = {
        "floor": plant.floor,
        "starts": np.cumsum([0, *map(len, positions)]),
        "positions": np.concatenate(positions),
        "weights": np.concatenate(weights),
        "constants": np.concatenate(constants),
    }
    names = {name: source.table(own) for name, own in tables.items()} | shared_names(source, plant)
    source.add(
        "stepper", _FUNCTIONS.format(**names, k=k, n_members=n_members, f=source.filled("{f}"))
    )
    source.stack_bytes += (2 * n_members + 1) * (k + m) * source.dtype.itemsize
    members = f"""    /* Each member's latest samples, oldest first: its outputs, then inputs. */
    {source.real} samples[{n_members}][{plant.n_initial * (k + m)}];"""
    return interface(source, plant, members)

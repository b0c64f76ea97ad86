"""A state-space ELM and its Kalman filter as a C step function."""

import numpy as np

from stable_elm.export.c_functions import Source
from stable_elm.export.c_stepper import interface, shared_names
from stable_elm.narx.state_space.fitted import Latent

_MEMBERS = """    /* The filter's belief in the next state and the last outputs, standardised. */
    {real} mean[{size}], covariance[{size}][{size}];
    /* The last outputs given to start, until a step has used them. */
    {real} pending[{k}];
    int is_pending;"""

_UNITS = """    {real} z[{r}] = {{0}}, doubt[{r}] = {{0}}, by_z[{q}][{r}] = {{{{0}}}};
    for (long a = 0; a < {r}; a++)
        for (long j = 0; j < {d}; j++) z[a] += {Z}[a * {d} + j] * v[j];
    for (long a = 0; a < {r}; a++)
        for (long i = 0; i < {n}; i++)
            for (long j = 0; j < {n}; j++)
                doubt[a] += {Z}[a * {d} + i] * s->covariance[i][j] * {Z}[a * {d} + j];
    for (long h = 0; h < {n_units}; h++) {{
        {real} drive = {W}[{r} * {n_units} + h], blur = 1, value, slope;
        for (long a = 0; a < {r}; a++) {{
            const {real} weight = {W}[a * {n_units} + h];
            drive += weight * z[a];
            blur += weight * weight * fabs{f}(doubt[a]);
        }}
        value = drive / sqrt{f}(1 + drive * drive);
        slope = blur / (blur + drive * drive) / sqrt{f}(blur + drive * drive);
        for (long p = 0; p < {q}; p++) {{
            v[{d} + p] += {beta}[p * {n_units} + h] * value;
            for (long a = 0; a < {r}; a++)
                by_z[p][a] += {beta}[p * {n_units} + h] * slope * {W}[a * {n_units} + h];
        }}
    }}
    for (long i = 0; i < {size}; i++)
        for (long p = 0; p < {q}; p++)
            for (long a = 0; a < {r}; a++)
                for (long j = 0; j < {n}; j++)
                    slopes[i][j] += {M}[i * {width} + {d} + p] * by_z[p][a] * {Z}[a * {d} + j];
"""

_FUNCTIONS = """static void {own}measure({own}state *s, const {real} *y)
{{
    for (long o = 0; o < {k}; o++) {{
        const long at = {n} + o;
        const {real} miss = (y[o] - {centre}[o]) / {scale}[o] - s->mean[at];
        const {real} variance = s->covariance[at][at];
        {real} column[{size}];
        if (!(variance > 0)) continue;
        for (long i = 0; i < {size}; i++) column[i] = s->covariance[i][at];
        for (long i = 0; i < {size}; i++) {{
            s->mean[i] += column[i] * miss / variance;
            for (long j = 0; j < {size}; j++)
                s->covariance[i][j] -= column[i] * column[j] / variance;
        }}
    }}
}}

/* z = Z [x; u; 1],  w = beta g([z; 1] W),  [next x; y] = M [x; u; 1; w]. */
static void {own}advance({own}state *s, const {real} *u)
{{
    {real} v[{width}] = {{0}}, slopes[{size}][{n}], half[{size}][{n}] = {{{{0}}}};
    for (long j = 0; j < {n}; j++) v[j] = s->mean[j];
    for (long j = 0; j < {m}; j++) v[{n} + j] = (u[j] - {centre}[{k} + j]) / {scale}[{k} + j];
    v[{n} + {m}] = 1;
    for (long i = 0; i < {size}; i++)
        for (long j = 0; j < {n}; j++) slopes[i][j] = {M}[i * {width} + j];
{units}    for (long i = 0; i < {size}; i++) {{
        s->mean[i] = 0;
        for (long j = 0; j < {width}; j++) s->mean[i] += {M}[i * {width} + j] * v[j];
        for (long j = 0; j < {n}; j++)
            for (long c = 0; c < {n}; c++) half[i][j] += slopes[i][c] * s->covariance[j][c];
    }}
    for (long i = 0; i < {size}; i++)
        for (long j = 0; j <= i; j++) {{
            {real} total = {noise}[i * {size} + j];
            for (long c = 0; c < {n}; c++) total += half[i][c] * slopes[j][c];
            s->covariance[i][j] = s->covariance[j][i] = total;
        }}
}}

void {own}start({own}state *state, const {real} *u_past, const {real} *y_past)
{{
    for (long i = 0; i < {size}; i++) {{
        state->mean[i] = {mean}[i];
        for (long j = 0; j < {size}; j++) state->covariance[i][j] = {covariance}[i * {size} + j];
    }}
    for (long t = 0; t < {OWN}N_INITIAL; t++) {{
        if (t) {own}measure(state, y_past + (t - 1) * {k});
        {own}advance(state, u_past + t * {m});
    }}
    for (long o = 0; o < {k}; o++) state->pending[o] = y_past[({OWN}N_INITIAL - 1) * {k} + o];
    state->is_pending = 1;
}}

int {own}step({own}state *state, const {real} *u, const {real} *y_previous, {real} *y)
{{
    {own}state next = *state;
    {real} sample[{stride}];
    int is_outside = 0, is_refused = 0;
    if (y_previous || next.is_pending) {own}measure(&next, y_previous ? y_previous : next.pending);
    next.is_pending = 0;
    {own}advance(&next, u);

    for (long j = 0; j < {stride}; j++) {{
        sample[j] = j < {k} ? next.mean[{n} + j] * {scale}[j] + {centre}[j] : u[j - {k}];
        is_outside |= sample[j] < {known}[j] || sample[j] > {known}[{stride} + j];
        is_refused |= !isfinite(sample[j]);
    }}
    for (long o = 0; o < {k}; o++)
        is_refused |= sample[o] < {bounded}[o] || sample[o] > {bounded}[{stride} + o];
    for (long o = 0; o < {k}; o++) y[o] = is_refused ? ({real})NAN : sample[o];
    if (is_refused) return -1;
    *state = next;
    return is_outside;
}}"""


def add_state_space(source: Source, plant: Latent) -> tuple[list[str], str]:
    """Returns the header's definitions and declarations."""
    system, observer = plant.system, plant.observer
    (size, width), (r, d), (q, n_units) = system.M.shape, system.Z.shape, system.beta.shape
    n, m, k = system.n_states, plant.channels.n_inputs, plant.channels.n_outputs
    arrays = {
        "M": system.M,
        "noise": observer.noise,
        "mean": observer.mean,
        "covariance": observer.covariance,
        "centre": np.r_[plant.outputs.mean, plant.inputs.mean],
        "scale": np.r_[plant.outputs.scale, plant.inputs.scale],
    }
    if not system.is_linear:
        arrays |= {"Z": system.Z, "beta": system.beta, "W": system.W}
    names = shared_names(source, plant) | {name: source.table(own) for name, own in arrays.items()}
    names |= {"n": n, "m": m, "k": k, "size": size, "width": width, "f": source.filled("{f}")}
    units = "" if system.is_linear else _UNITS.format(**names, r=r, d=d, q=q, n_units=n_units)
    source.add("stepper", _FUNCTIONS.format(**names, units=units))
    n_numbers = size * (size + 2 * n + 2) + width + r * (q + 2) + m + 2 * k
    source.stack_bytes += n_numbers * source.dtype.itemsize
    return interface(source, plant, _MEMBERS.format(**names))

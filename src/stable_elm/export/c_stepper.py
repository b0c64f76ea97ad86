"""Any dynamic model as a C step function, printed from its `observe` and its `advance`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stable_elm._numerics.recording import Node, Recorder
from stable_elm.dynamics.fitted import FittedPlant
from stable_elm.export.c_functions import CFile
from stable_elm.export.c_header import text_list
from stable_elm.export.c_service import add_service

_DECLARATIONS = """typedef struct {{
    {real} memory[{n_memory}];
    /* The last outputs given to start, until a step has used them. */
    {real} pending[{k}];
    int is_pending;
}} {prefix}state;

/* Start from {PREFIX}N_INITIAL samples of the inputs and of the outputs, oldest first. */
void {prefix}start({prefix}state *state, const {real} *u_past, const {real} *y_past);

/* Advance by one sample: take u[t] and write y[t]. y_previous is the measured y[t - 1], or NULL to
 * run free. Returns 0, or 1 if a signal is outside its training range. Returns -1 if a signal is
 * not finite or the run has diverged; y is then NaN, and the state is as it was. */
int {prefix}step({prefix}state *state, const {real} *u, const {real} *y_previous, {real} *y);"""

_FUNCTIONS = """/* Swap the cells that a measurement changes. A second call undoes the first. */
static inline void {prefix}exchange({real} *x, {real} *cells)
{{
    (void)x, (void)cells;{exchanges}
}}

/* Shift the lags in place, and write the new cells. */
static inline void {prefix}commit({real} *x, const {real} *cells)
{{
    (void)x, (void)cells;{commits}
}}

void {prefix}start({prefix}state *state, const {real} *u_past, const {real} *y_past)
{{
    {real} observed[{n_observed}], next[{n_next}];
    for (long i = 0; i < {n_memory}; i++) state->memory[i] = {first_memory};
    for (long t = 0; t < {PREFIX}N_INITIAL; t++) {{
        if ({observes} && t) {{
            {prefix}observe(state->memory, y_past + (t - 1) * {k}, observed);
            {prefix}exchange(state->memory, observed);
        }}
        {prefix}advance(state->memory, u_past + t * {m}, next);
        {prefix}commit(state->memory, next + {k});
    }}
    state->is_pending = {observes};
    for (long j = 0; j < {k}; j++)
        state->pending[j] = {observes} ? y_past[({PREFIX}N_INITIAL - 1) * {k} + j] : 0;
}}

int {prefix}step({prefix}state *state, const {real} *u, const {real} *y_previous, {real} *y)
{{
    const {real} *measured = y_previous ? y_previous : state->is_pending ? state->pending : 0;
    {real} observed[{n_observed}] = {{0}}, next[{n_next}];
    int is_outside = 0, is_refused = 0;
    if ({observes} && measured) {{
        for (long j = 0; j < {k}; j++) is_refused |= !isfinite(measured[j]);
        {prefix}observe(state->memory, measured, observed);
        {prefix}exchange(state->memory, observed);
    }}
    {advance}
    for (long j = 0; j < {k}; j++) {{
        is_refused |= !(next[j] >= {bounded}[j] && next[j] <= {bounded}[{stride} + j]);
        is_outside |= next[j] < {known}[j] || next[j] > {known}[{stride} + j];
    }}
    for (long j = 0; j < {m}; j++) {{
        is_refused |= !isfinite(u[j]);
        is_outside |= u[j] < {known}[{k} + j] || u[j] > {known}[{stride} + {k} + j];
    }}
    if (is_refused && measured) {prefix}exchange(state->memory, observed);
    for (long j = 0; j < {k}; j++) y[j] = is_refused ? ({real})NAN : next[j];
    if (is_refused) return -1;
    {prefix}commit(state->memory, next + {k});
    state->is_pending = 0;
    return is_outside;
}}"""
_SHIFT = "\n    for (long i = {0}; i < {1}; i++) x[i] = x[i + {2}];"
_WRITE = "\n    for (long i = 0; i < {2}; i++) x[{0} + i] = cells[{1} + i];"
_SWAP = """
    for (long i = 0; i < {2}; i++) {{
        const {real} old = x[{0} + i];
        x[{0} + i] = cells[{1} + i];
        cells[{1} + i] = old;
    }}"""


class _MemoryUpdate(NamedTuple):
    """A new memory, as changes to the old one. A long memory is then never copied."""

    shifts: list[tuple[int, int, int]]  # the start and the stop of cells, and how far they come
    writes: list[tuple[int, int, int]]  # the start in the memory and in `cells`, and the length
    cells: list[Node]

    @classmethod
    def of(cls, new: Node, old: Node, may_shift: bool) -> "_MemoryUpdate":
        update, start = cls([], [], []), 0
        for part in _parts(new):
            positions = part.operands[1] if part.name == "columns" else np.arange(part.width)
            distances = set(positions - np.arange(start, start + part.width))
            is_copy = old in (part, *part.sources[: part.name == "columns"]) and len(distances) == 1
            if is_copy and (distance := min(distances)) >= 0 and (may_shift or not distance):
                update.shifts.extend([(start, start + part.width, distance)] * bool(distance))
            else:
                update.writes.append((start, update.n_cells, part.width))
                update.cells.append(part)
            start += part.width
        return update

    @property
    def n_cells(self) -> int:
        return sum(part.width for part in self.cells)


def _parts(node: Node) -> Iterator[Node]:
    if node.name == "join":
        for part in node.operands:
            yield from _parts(part)
    elif node.width:
        yield node


def add_stepper(source: CFile, plant: FittedPlant, ops: Recorder) -> tuple[list[str], str]:
    """Returns the header's definitions and declarations."""
    dynamics, envelope = plant.dynamics, plant.envelope
    m, k = dynamics.n_inputs, dynamics.n_outputs
    x, u, y = ops.input(len(dynamics.first_memory)), ops.input(m, "u"), ops.input(k, "y")
    observed = _MemoryUpdate.of(dynamics.observe(ops, x, y), x, may_shift=False)
    source.function_of("observe", [x, y], ops.join(observed.cells or [y]))
    near, advance = dynamics.for_horizon(1), "{prefix}advance(state->memory, u, next);"
    models = {"advance": dynamics} if near is dynamics else {"advance": dynamics, "near": near}
    for name, model in models.items():
        memory, outputs = model.advance(ops, x, u)
        advanced = _MemoryUpdate.of(memory, x, may_shift=True)
        source.function_of(name, [x, u], ops.join([outputs, *advanced.cells]))
    if near is not dynamics:
        advance = f"if (y_previous) {{prefix}}near(state->memory, u, next);\n    else {advance}"
    upper, sizes = source.prefix.upper(), (max(observed.n_cells, k), k + advanced.n_cells)
    names = {"prefix": f"{source.prefix}_", "PREFIX": f"{upper}_", "real": source.real, "k": k}
    names |= {"n_memory": max(x.width, 1)}
    functions = _FUNCTIONS.format(
        **names,
        m=m,
        stride=k + m,
        n_observed=sizes[0],
        n_next=sizes[1],
        observes=int(bool(observed.cells)),
        first_memory=f"{source.table(first)}[i]" if (first := dynamics.first_memory).any() else 0,
        advance=source.filled(advance),
        exchanges="".join(_SWAP.format(*write, real=source.real) for write in observed.writes),
        commits="".join(_SHIFT.format(*shift) for shift in advanced.shifts)
        + "".join(_WRITE.format(*write) for write in advanced.writes),
        known=source.table(np.array(envelope.limits(envelope.margin))),
        bounded=source.table(np.array(envelope.limits(envelope.diverged))),
    )
    source.add("stepper", functions)
    source.stack_bytes += sum(sizes) * source.dtype.itemsize
    definitions = [
        f"#define {upper}_N_INPUTS {m}",
        f"#define {upper}_N_OUTPUTS {k}",
        f"#define {upper}_N_INITIAL {plant.n_initial}",
        text_list(f"{upper}_OUTPUT_NAMES", plant.channels.output_labels),
        *[text_list(f"{upper}_INPUT_NAMES", plant.channels.input_labels)] * bool(m),
        *[f"#define {upper}_SAMPLE_TIME {plant.sample_time!r}"] * bool(plant.sample_time),
    ]
    note = "\n\n/* This model ignores y_past and y_previous: pass NULL. */" * (not observed.cells)
    return definitions, _DECLARATIONS.format(**names) + add_service(
        source, plant, ops, names
    ) + note

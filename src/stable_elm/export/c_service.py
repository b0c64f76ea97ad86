"""A stepper's readings and corrections in C. The filter is printed from its recording."""

import numpy as np

from stable_elm._numerics.recording import Recorder
from stable_elm.data.domain.collinearity import APART
from stable_elm.data.domain.domain import ABSURD
from stable_elm.dynamics import guard, readings
from stable_elm.dynamics.fitted import FittedPlant
from stable_elm.export.c_functions import CFile
from stable_elm.models.calibration import bias_filter

_DECLARATIONS = """

/* In service: bad inputs do not stop a run, and late measurements correct it. */
enum {{ {statuses} }};

typedef struct {{
    {real} value[{k}], lower[{k}], upper[{k}]; /* the band holds 95% */
    int status; /* {PREFIX}OK, or the reason to doubt the value */
    int input; /* the one at fault, or -1 */
}} {prefix}reading;

/* It holds no pointer, so a copy of its bytes resumes it. */
typedef struct {{
    {prefix}state state;
    long long time, until, peak_until, latest, n_free, changed_at[{m1}], seen_at[{m1}];
    int status, culprit;
    {real} size, last[{m1}], given[{m1}], given_y[{k}];
    {real} bank[{k}][{n_bank}], past[{n_past}][{k} + 1];
}} {prefix}service;

/* As {prefix}start. */
void {prefix}service_start({prefix}service *s, const {real} *u_past, const {real} *y_past);

/* As {prefix}step, but a blank (NaN) or absurd input is replaced by its last good value.
 * Returns the status, or -1 if the run has diverged. */
int {prefix}read({prefix}service *s, const {real} *u, const {real} *y_previous,
    {prefix}reading *reading);

/* Take measured outputs of the sample that was `age` reads before the last; NaN if not measured.
 * Returns 1, or 0 if any is left out: a gross error, or a sample that is too old. */
int {prefix}correct({prefix}service *s, const {real} *measured, long age);"""

_FUNCTIONS = """\
static void {prefix}taint({prefix}service *s, int status, int j, {real} size, long n)
{{
    if (!n) return;
    if (s->until < s->time + n) s->until = s->time + n;
    if (size < s->size && s->time < s->peak_until) return;
    s->status = status, s->culprit = j, s->size = size, s->peak_until = s->time + n;
}}

/* Leaves the inputs to use in s->last. */
static void {prefix}screen({prefix}service *s, const {real} *u, int is_answered)
{{
    int is_sound = 1, worst = -1;
    {real} score = {apart};
    for (int j = 0; j < {m}; j++) {{
        const {real} *limit = {of_inputs} + 8 * j, x = u[j], width = limit[6];
        const {real} reach = ({real})(s->time - s->seen_at[j]) * limit[4];
        int status = {PREFIX}OK;
        const {real} moved = fabs{f}(x - s->given[j]);
        /* A far value is real if it lasts, and either wavers or moves an output. */
        const int is_real = s->last[j] < limit[2] || s->last[j] > limit[3]
            ? fabs{f}(x - s->last[j]) <= {absurd} * width
            : s->time - s->seen_at[j] > {lasting} && moved <= {absurd} * width
                && (moved > 0 || is_answered);
        {real} size;
        s->given[j] = x;
        if (!(x >= limit[2] && x <= limit[3]) && !is_real) {{
            status = isnan(x) ? {PREFIX}BLANK : {PREFIX}ABSURD;
            size = fmin{f}({held_error} * reach / width, {unknown});
        }} else {{
            const {real} change = fabs{f}(x - s->last[j]);
            const {real} beyond = fmax{f}(limit[0] - x, x - limit[1]);
            size = fmax{f}(beyond, change > reach ? change : 0) / width;
            if (size > 0) status = beyond > 0 ? {PREFIX}OUT_OF_RANGE : {PREFIX}JUMP;
            else if (change == 0 && ({real})(s->time - s->changed_at[j]) >= limit[5])
                status = {PREFIX}FROZEN, size = {unknown};
            if (change != 0) s->changed_at[j] = s->time;
            s->last[j] = x, s->seen_at[j] = s->time;
        }}
        if (status) is_sound = 0, {prefix}taint(s, status, j, size, (long)limit[7]);
    }}
    for (int i = 0; is_sound && i < {n_tied}; i++) {{
        const {real} *tie = {ties} + i * (2 * {m} + 2);
        {real} sum = 0;
        for (int j = 0; j < {m}; j++) sum += (s->last[j] - tie[2 + j]) * tie[2 + {m} + j];
        if (fabs{f}(sum) > score * {tie_break}) score = fabs{f}(sum), worst = i;
    }}
    if (worst >= 0) {{
        const {real} *tie = {ties} + worst * (2 * {m} + 2);
        {prefix}taint(s, {PREFIX}INCONSISTENT, (int)tie[0], score * tie[1], {longest});
    }}
}}

void {prefix}service_start({prefix}service *s, const {real} *u_past, const {real} *y_past)
{{
    {real} held[{PREFIX}N_INITIAL * {m} + 1] = {{0}};
    s->until = s->peak_until = 0, s->latest = -1, s->n_free = 1;
    s->status = {PREFIX}OK, s->culprit = -1, s->size = 0;
    for (int j = 0; j < {m}; j++)
        s->last[j] = {usual}[j], s->changed_at[j] = 0, s->seen_at[j] = -1000000000;
    for (int j = 0; j < {m}; j++) s->given[j] = NAN;
    for (int j = 0; j < {k}; j++) s->given_y[j] = NAN;
    for (long i = 0; i < {k} * {n_bank}; i++) s->bank[i / {n_bank}][i % {n_bank}] = {bank}[i];
    for (long i = 0; i < {n_past}; i++) s->past[i][{k}] = -1;
    for (s->time = 0; s->time < {PREFIX}N_INITIAL; s->time++) {{
        {prefix}screen(s, u_past + s->time * {m}, 0);
        for (int j = 0; j < {m}; j++) held[s->time * {m} + j] = s->last[j];
    }}
    {prefix}start(&s->state, held, y_past);
}}

int {prefix}read({prefix}service *s, const {real} *u, const {real} *y_previous,
    {prefix}reading *reading)
{{
    {real} y[{k}], *kept = s->past[s->time % {n_past}];
    const {real} gap = ({real})(s->time - s->latest) / {interval};
    int is_beyond = 0, moves = 0, is_used = {reads_outputs};
    for (int j = 0; {reads_outputs} && y_previous && j < {k}; j++) {{
        const {real} *c = {of_outputs} + 9 * j, given = y_previous[j];
        const {real} moved = fabs{f}(given - s->given_y[j]);
        is_beyond |= !(given >= c[0] && given <= c[1]);
        moves |= moved > 0;
        is_used &= (given >= c[2] && given <= c[3]) || (moved > 0 && moved <= c[4]);
        s->given_y[j] = given;
    }}
    if (!is_used) y_previous = 0;
    {prefix}screen(s, u, is_beyond && moves);
    if ({prefix}step(&s->state, s->last, y_previous, y) < 0) return -1;
    const int is_tainted = s->time++ < s->until;
    s->n_free = y_previous ? 0 : s->n_free + 1;
    reading->status = is_tainted ? s->status : {PREFIX}OK;
    reading->input = is_tainted ? s->culprit : -1;
    kept[{k}] = is_tainted ? s->size : 0;
    for (int j = 0; j < {k}; j++) {{
        const {real} *c = {of_outputs} + 9 * j, width = c[4], unit = c[5], floor = c[8];
        {real} level[2] = {{0, 1}}, variance;
        if (s->n_free && s->latest >= 0) {prefix}level(s->bank[j], &gap, level);
        variance = s->n_free ? level[1] * unit * unit : c[6] * c[6];
        if (s->latest < 0) variance += c[7] * fmin{f}(({real})s->n_free, {most_drifted});
        variance += kept[{k}] * width * kept[{k}] * width;
        if (!is_tainted && (y[j] < c[0] || y[j] > c[1])) reading->status = {PREFIX}OUT_OF_RANGE;
        kept[j] = y[j], y[j] += level[0] * unit;
        reading->value[j] = fmax{f}(y[j], floor);
        reading->lower[j] = fmax{f}(y[j] - {half_width} * sqrt{f}(variance), floor);
        reading->upper[j] = fmax{f}(y[j] + {half_width} * sqrt{f}(variance), floor);
    }}
    return reading->status;
}}

int {prefix}correct({prefix}service *s, const {real} *measured, long age)
{{
    const long long t = s->time - 1 - age;
    if (age < 0 || age >= {n_past} || t < 0 || s->past[t % {n_past}][{k}] < 0) return 0;
    const {real} *kept = s->past[t % {n_past}];
    const {real} gap = s->latest < 0 ? 0 : ({real})(t - s->latest) / {interval};
    int n_known = 0, n_used = 0;
    for (int j = 0; j < {k}; j++)
        n_known += fabs{f}(measured[j] - kept[j]) <= {absurd} * {of_outputs}[9 * j + 4];
    for (int j = 0; n_known && j < {k}; j++) {{
        const {real} width = {of_outputs}[9 * j + 4], unit = {of_outputs}[9 * j + 5];
        const {real} error = measured[j] - kept[j], doubt = kept[{k}] * width / unit;
        const int is_known = fabs{f}(error) <= {absurd} * width;
        {real} given[3] = {{fmax{f}(gap, 0), 0, {unmeasured}}}, bank[{n_bank}];
        if (is_known)
            given[1] = error / unit, given[2] = doubt * doubt + fmin{f}(fmax{f}(-gap, 0), 1);
        {prefix}condition(s->bank[j], given, bank);
        for (int i = 0; i < {n_bank}; i++) s->bank[j][i] = bank[i];
        n_used += isnan(measured[j]) || (is_known && bank[{n_bank} - 1] == 0);
    }}
    if (n_known && gap >= 0) s->latest = t;
    return n_used == {k};
}}"""


def add_service(source: CFile, plant: FittedPlant, ops: Recorder, names: dict[str, object]) -> str:
    """Returns the header's declarations. ``names`` are those of the stepper's templates."""
    m, k, envelope = plant.channels.n_inputs, plant.channels.n_outputs, plant.envelope
    limits, corrections = guard.Limits.of(plant), readings.Corrections.fresh(plant)
    sizes, (n_past, _), (_, n_bank) = (
        corrections.sizes,
        corrections.past.shape,
        corrections.bank.shape,
    )
    bank, gap, given = ops.input(n_bank, "bank"), ops.input(1, "gap"), ops.input(3, "given")
    source.function_of("level", [bank, gap], ops.join(bias_filter.forecast(ops, bank, gap)))
    arguments = (given[:, i : i + 1] for i in range(3))
    source.function_of("condition", [bank, given], bias_filter.conditioned(ops, bank, *arguments))
    # The templates read these columns by position.
    of_inputs = limits.low, limits.high, limits.least, limits.most, limits.move, limits.hold
    of_outputs = (
        *(edge[:k] for edge in (*envelope.limits(envelope.margin), *sizes.plausible)),
        *(sizes.widths, sizes.free_run, sizes.one_step, sizes.drift),
        np.full(k, -np.inf) if plant.floor is None else plant.floor,
    )
    ties = np.empty((0, 0))
    if found := limits.ties:
        means = np.tile(found.mean, (len(found.tied), 1))
        ties = np.c_[
            found.tied, found.deviations / limits.width[found.tied], means, found.weights.T
        ]
    tables = {
        "of_inputs": np.column_stack([*of_inputs, limits.width, limits.memory]),
        "of_outputs": np.column_stack(of_outputs),
        "ties": ties,
        "usual": plant.mean_input,
        "bank": corrections.bank,
    }
    numbers = {
        "apart": APART,
        "tie_break": guard.TIE_BREAK,
        "held_error": guard.HELD_ERROR,
        "unknown": guard.UNKNOWN,
        "absurd": ABSURD,
        "interval": corrections.interval,
        "most_drifted": sizes.most_drifted,
        "half_width": readings.HALF_WIDTH,
        "unmeasured": readings.UNMEASURED,
    }
    names = names | {"m": m, "m1": max(m, 1), "n_past": n_past, "n_bank": n_bank}
    functions = _FUNCTIONS.format(
        **names,
        **{name: source.table(np.append(table, 0.0)) for name, table in tables.items()},
        **dict(zip(numbers, source.literals(np.array([*numbers.values()])), strict=True)),
        f=source.filled("{f}"),
        lasting=guard.LASTING,
        n_tied=len(ties),
        longest=limits.memory.max(initial=0),
        reads_outputs=int(plant.dynamics.reads_outputs),
    )
    source.add("service", functions)
    source.stack_bytes += (plant.n_initial * m + n_bank) * source.dtype.itemsize
    statuses = ", ".join(f"{names['PREFIX']}{status.name}" for status in guard.Status)
    return _DECLARATIONS.format(**names, statuses=statuses)

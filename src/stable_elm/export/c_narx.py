"""A NARX model as a C step function, with the meaning of `Stepper.step`."""

from stable_elm.export.c_functions import Source
from stable_elm.export.c_stepper import interface, shared_names
from stable_elm.export.program import Program
from stable_elm.narx.lagged import Lagged

_FUNCTIONS = """void {own}start({own}state *state, const {real} *u_past, const {real} *y_past)
{{{unused}
    for (long t = 0; t < {OWN}N_INITIAL; t++) {{
        {real} *sample = state->samples + t * {stride};
        for (long j = 0; j < {OWN}N_OUTPUTS; j++) sample[j] = {past_output};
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
    for (long j = 0; {feeds_back} && y_previous && j < {OWN}N_OUTPUTS; j++)
        window[n_past - {stride} + j] = y_previous[j];
    for (long j = 0; j < {OWN}N_INPUTS; j++) newest[{OWN}N_OUTPUTS + j] = u[j];
    {gather}
    {regress}(regressors, newest);{add_baseline}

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
_LAGS = "for (long i = 0; i < {n}; i++) regressors[i] = window[{positions}[i]];"
_VIEW = """for (long i = 0; i < {n}; i++) {{
        regressors[i] = {constants}[i];
        for (long j = {starts}[i]; j < {starts}[i + 1]; j++)
            regressors[i] += {weights}[j] * window[{positions}[j]];
    }}"""
_BASELINE = "\n    for (long j = 0; j < {k}; j++) newest[j] += regressors[{first} + j];"


def add_narx(source: Source, programs: list[Program], plant: Lagged) -> tuple[list[str], str]:
    """``programs`` are of the estimator, and any near one. Returns the header's parts."""
    channels, view = plant.channels, plant.view
    stride = channels.n_outputs + channels.n_inputs
    for name, program in zip(("regress", "regress_near"), programs, strict=False):
        signature = f"static void {{own}}{name}(const {{real}} *x, {{real}} *out)"
        source.function(source.filled(signature), program.outputs[0])
    plain, near = (f"{source.prefix}_regress{end}" for end in ("", "_near"))
    names = {
        "n_regressors": (n_regressors := len(view.constants) if view else plant.width),
        "gather": _gathering(source, plant, stride),
        "add_baseline": _BASELINE.format(k=view.n_outputs, first=view.n_features) if view else "",
        "past_output": "0" if plant.is_sensor else f"y_past[t * {channels.n_outputs} + j]",
        "unused": "\n    (void)y_past;" * plant.is_sensor,
        "feeds_back": int(plant.lags.depth > 0 and not plant.is_sensor),
        "regress": f"(y_previous ? {near} : {plain})" if plant.reach else plain,
    }
    source.add("stepper", _FUNCTIONS.format(**names, **shared_names(source, plant)))
    source.stack_bytes += ((plant.lags.depth + 1) * stride + n_regressors) * source.dtype.itemsize
    members = f"""    /* The latest samples, oldest first. Each is the outputs, then the inputs. */
    {source.real} samples[{max(plant.lags.depth, 1) * stride}];"""
    return interface(source, plant, members)


def _gathering(source: Source, plant: Lagged, stride: int) -> str:
    """The statement that fills ``regressors`` from ``window``. Any baseline comes last."""
    positions = plant.lags.positions(plant.channels.n_inputs, plant.channels.n_outputs, stride)
    if (view := plant.view) is None:
        return _LAGS.format(n=len(positions), positions=source.table(positions))
    tables = {
        name: source.table(getattr(view, name)) for name in ("constants", "starts", "weights")
    }
    return _VIEW.format(
        n=len(view.constants), positions=source.table(positions[view.positions]), **tables
    )

"""``to_c``."""

from pathlib import Path
from typing import Any

import numpy as np

from stable_elm._runtime.files import PathLike, atomic_output, written_together
from stable_elm._runtime.state import state_of
from stable_elm.dynamics.plant import Plant
from stable_elm.estimators._base.pipelines import single_estimator
from stable_elm.export.c_functions import CFile
from stable_elm.export.c_header import header, prefix_of, text_list
from stable_elm.export.c_stepper import add_stepper
from stable_elm.export.precision import check_single_precision, check_single_precision_run
from stable_elm.export.program import Program, limited_recorder, recorded
from stable_elm.models.layers.random_layer import precision_name


def to_c(model: Any, path: PathLike, coverage: float | None = None, dtype: str = "float64") -> None:
    """Write a fitted model as a C99 file, and its header beside it. It needs libm alone.

    For ``mass.c`` the function is ``void mass_predict(const double *x, double *out)``. ``x`` holds
    the columns in the order of ``fit``: a category as its index in the header's list, a date as
    seconds since 1970, and NaN if missing. ``out`` gets, target by target, the prediction and
    then any lower and upper; or else the probabilities. A plant model becomes a step function with
    a state struct. A model that is too large raises a ValueError.

    Parameters
    ----------
    model : estimator, a pipeline of a `TableEncoder` and one, or a dynamic model
    path : path ending in ``.c``
        Its name starts the C names.
    coverage : float in (0, 1), optional
        For a regressor, add intervals and the function ``mass_outside``.
    dtype : {"float64", "float32"}, default="float64"
        "float32" uses ``float`` throughout, arguments included. It warns if that would cost more
        than 0.1% of the target's standard deviation.
    """
    path = Path(path)
    source = CFile(prefix_of(path), precision_name(dtype))
    if isinstance(model, Plant):
        if coverage is not None:
            raise ValueError(
                "The bands of a dynamic model come from sampled runs: leave out coverage."
            )
        with limited_recorder() as ops:
            definitions, declarations = add_stepper(source, state_of(model), ops)
        if source.dtype == np.float32:
            check_single_precision_run(state_of(model))
    else:
        program = recorded(single_estimator(model, "Export to C"), coverage)
        if source.dtype == np.float32:
            check_single_precision(program)
        definitions, declarations = _add_prediction(source, program, coverage)
    header_path = path.with_suffix(".h")
    with (
        written_together(),
        atomic_output(header_path, "C header") as header_file,
        atomic_output(path, "C source") as source_file,
    ):
        header_file.write(header(source, definitions, declarations).encode())
        source_file.write(f'#include "{header_path.name}"\n\n#include <math.h>\n\n'.encode())
        source_file.write(source.text().encode())


def _add_prediction(
    source: CFile, program: Program, coverage: float | None
) -> tuple[list[str], str]:
    ops, fitted, upper = program.outputs[0].recorder, program.fitted, source.prefix.upper()
    output, inputs, targets = ops.join(program.outputs), fitted.inputs, fitted.targets
    if program.is_classes:
        meaning = "the probability of each class, target by target"
    else:
        output = ops.columns(output, np.arange(output.width).reshape(-1, targets.width).T.ravel())
        ends = "" if coverage is None else f", then the ends of its {coverage:.4g} interval"
        meaning = f"for each target, the prediction{ends}"
    predict = source.filled("void {prefix}predict(const {real} *x, {real} *out)")
    source.function(predict, output)
    notes = _notes_on_cells(program, upper)
    declarations = f"""/* x: the {upper}_N_INPUTS columns, in order.{notes}
 * out: {upper}_N_OUTPUTS numbers: {meaning}.
 * They are NaN for a row that the model cannot take. */
{predict};"""
    if program.outside is not None:
        outside = source.filled("int {prefix}outside(const {real} *x)")
        source.function(outside, program.outside, "return {0} != 0;")
        declarations += f"\n\n/* 1 if the model would be extrapolating, else 0. */\n{outside};"

    definitions = [
        f"#define {upper}_N_INPUTS {inputs.n_columns}",
        f"#define {upper}_N_OUTPUTS {output.width}",
        text_list(f"{upper}_INPUT_NAMES", inputs.labels),
        *(
            text_list(f"{upper}_LEVELS_{i}", levels)
            for i, levels in enumerate(inputs.levels)
            if levels
        ),
    ]
    if targets.names:
        definitions.append(text_list(f"{upper}_TARGET_NAMES", targets.names))
    for i, classes in enumerate(targets.classes if program.is_classes else ()):
        suffix = f"_{i}" * (len(targets.classes) > 1)
        definitions.append(text_list(f"{upper}_CLASSES{suffix}", classes))
    return definitions, declarations


def _notes_on_cells(program: Program, upper: str) -> str:
    inputs, notes = program.fitted.inputs, []
    if any(inputs.levels):
        notes.append(f"A category in column i is its index in {upper}_LEVELS_i, or -1 for another.")
    if dates := [str(i) for i, kind in enumerate(inputs.kinds) if kind == "date"]:
        notes.append(f"Dates, in columns {', '.join(dates)}, are seconds since 1970 in UTC.")
    if inputs.encoding:
        notes.append("A missing cell is NaN.")
    return "".join(f"\n *    {note}" for note in notes)

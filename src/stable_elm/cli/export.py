"""``stable-elm export``."""

from pathlib import Path
from typing import Any

import click

import stable_elm
from stable_elm._runtime.file_kinds import Kind
from stable_elm.cli import options
from stable_elm.cli.console import Console, check_outputs, pass_console

_KINDS: dict[str, Kind] = {
    **dict.fromkeys((".c", ".h", ".cc", ".cpp"), "C source"),  # to_c says which name it needs
    ".casadi": "CasADi function",
    ".csv": "table",
}


@click.command("export")
@options.model_argument
@click.option(
    "--output",
    "-o",
    type=options.OUTPUT_FILE,
    help="Write here: C and a header for .c, CasADi for .casadi, a plant's step responses for "
    ".csv, else ONNX. Default: MODEL.onnx.",
)
@click.option(
    "--coverage",
    type=options.SHARE,
    help="Add intervals that hold this share of new values, and a flag for extrapolation.",
)
@click.option(
    "--dtype",
    type=click.Choice(["float64", "float32"]),
    default="float64",
    help="Precision of the C code.",
)
@click.option(
    "--distill",
    "n_hidden",
    type=click.IntRange(1),
    metavar="N",
    help="Export an ELM of N units that imitates the model.",
)
@click.option(
    "--data", type=options.DATA, help="For --distill: rows like those the model will see."
)
@options.reading
@pass_console
def command(
    console: Console,
    model_file: Path,
    output: Path | None,
    coverage: float | None,
    dtype: str,
    n_hidden: int | None,
    data: Path | None,
    read_options: Any,
) -> None:
    """Export a saved model to ONNX, C, CasADi or a table of step responses."""
    output = output or model_file.with_suffix(".onnx")
    kind = _KINDS.get(output.suffix.lower(), "ONNX graph")
    if kind in ("CasADi function", "table") and (coverage or n_hidden or dtype != "float64"):
        raise click.UsageError("--coverage, --distill and --dtype are not for CasADi or CSV.")
    is_c = kind == "C source"
    if (n_hidden is None) != (data is None):
        raise click.UsageError("--distill and --data go together.")
    if dtype != "float64" and not is_c:
        raise click.UsageError("--dtype is for C. The ONNX graph is always in float64.")
    written = {kind: output}
    if is_c and output.suffix != ".h":
        written["C header"] = output.with_suffix(".h")
    check_outputs(written, [model_file, *filter(None, [data])])
    if n_hidden and data:
        model = _distilled(console, model_file, data, n_hidden, read_options)
    else:
        model = stable_elm.load(model_file)
    if is_c:
        stable_elm.to_c(model, output, coverage, dtype)
    elif kind == "CasADi function":
        from stable_elm.export.casadi_function import write_casadi

        write_casadi(model, output)
    elif kind == "table":
        _write_steps(model, output)
    else:
        stable_elm.to_onnx(model, output, coverage)
    console.note(f"Wrote {' and '.join(map(str, written.values()))}.")


def _write_steps(model: Any, output: Path) -> None:
    from stable_elm._runtime.state import state_of
    from stable_elm.dynamics.plant import Plant
    from stable_elm.dynamics.responses import Responses
    from stable_elm.io.writing import write_tables

    if not (isinstance(model, Plant) and (plant := state_of(model)).channels.n_inputs):
        raise ValueError("Step responses are those of a model from identify that has inputs.")
    write_tables([Responses.of(plant).step_table(plant)], output)


def _distilled(console: Console, model_file: Path, data: Path, n_hidden: int, options: Any) -> Any:
    from stable_elm.cli.jobs.matching import inputs_in, open_for
    from stable_elm.data.labelled_table import sampled_rows
    from stable_elm.estimators._base.pipelines import single_estimator
    from stable_elm.export.distillation import MOST_ROWS, agreement

    model = single_estimator(stable_elm.load(model_file), "--distill")
    pieces = inputs_in(open_for(model, data, options), model, options)
    X = sampled_rows((table for piece in pieces for table in piece()), MOST_ROWS)
    if X is None:
        raise ValueError(f"{data} has no rows.")
    small = stable_elm.distill(model, X, n_hidden, random_state=0)
    console.note(
        f"Distilled to {n_hidden:,} units on {len(X):,} rows. {agreement(model, small, X)}"
    )
    return small

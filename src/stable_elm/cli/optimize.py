"""``stable-elm optimize``."""

from pathlib import Path
from typing import Any

import click

import stable_elm
from stable_elm.cli import limits, options
from stable_elm.cli.console import check_outputs


@click.command("optimize")
@options.model_argument
@limits.search
def command(model_file: Path, output: Path | None, **flags: Any) -> None:
    """Find the inputs that a model predicts to be best."""
    from stable_elm.tables.io.writing import write_tables
    from stable_elm.workflows.matching import load_table_model

    check_outputs({"table": output}, [model_file])
    model = load_table_model(model_file)
    write_tables([stable_elm.optimize(model, **limits.keywords(model, flags))], output)

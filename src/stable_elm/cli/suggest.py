"""``stable-elm suggest``."""

from pathlib import Path
from typing import Any

import click

import stable_elm
from stable_elm.cli import limits, options
from stable_elm.cli.console import check_outputs


@click.command("suggest")
@options.model_argument
@click.option("--n", "-n", type=click.IntRange(1), default=5, help="Runs.")
@limits.search
@click.option("--candidates", type=options.DATA, help="Choose among the rows of this table.")
@options.keep
@options.reading
def command(
    model_file: Path,
    n: int,
    output: Path | None,
    candidates: Path | None,
    keep: tuple[str, ...],
    read_options: Any,
    **flags: Any,
) -> None:
    """Choose the next experiments."""
    from stable_elm.decisions.experiments import among_candidates
    from stable_elm.decisions.question import Question
    from stable_elm.tables.io.reading import gather
    from stable_elm.tables.io.writing import write_tables
    from stable_elm.workflows.matching import inputs_in, load_table_model, open_for
    from stable_elm.workflows.predictions import carried, with_carried

    check_outputs({"table": output}, list(filter(None, [model_file, candidates])))
    model = load_table_model(model_file)
    given = limits.keywords(model, flags)
    if candidates is None:
        if keep:
            raise click.UsageError("--keep copies a column of --candidates.")
        write_tables([stable_elm.suggest(model, n, **given)], output)
        return
    file = open_for(model, candidates, read_options)
    X = gather(inputs_in(file, model, read_options, optional=given["fixed"]))
    del given["random_state"]
    table, rows = among_candidates(Question.of("suggest", model, **given), X, n)
    write_tables(
        [with_carried(gather(carried(file, keep)).take(rows), table) if keep else table], output
    )

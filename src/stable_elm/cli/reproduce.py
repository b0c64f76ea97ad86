"""``stable-elm reproduce``."""

from pathlib import Path

import click

from stable_elm._runtime.text import text_table
from stable_elm.cli import options
from stable_elm.cli.console import Console, check_outputs, pass_console, show


@click.command("reproduce")
@click.argument("paper", type=click.Choice(["he2015", "zhao2011"]))
@click.option(
    "--data-dir",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Folder with he2015's data sets as CSV. Default: download them from OpenML.",
)
@click.option("--quick", is_flag=True, help="Fewer folds and trials: about a minute.")
@click.option(
    "--report", type=options.OUTPUT_FILE, help="Write the page here. Default: PAPER.html."
)
@options.seed
@options.jobs
@pass_console
def command(
    console: Console,
    paper: str,
    data_dir: Path | None,
    quick: bool,
    report: Path | None,
    seed: int,
    jobs: int | None,
) -> None:
    """Rerun a paper's experiments, beside its published figures."""
    from stable_elm.evaluation.papers import he2015, zhao2011
    from stable_elm.evaluation.papers.he2015_data import load_data_sets
    from stable_elm.report.paper_pages import write_he_page, write_zhao_page

    report = report or Path(f"{paper}.html")
    check_outputs({"report": report}, list(data_dir.glob("*.csv")) if data_dir else [])
    if paper == "he2015":
        he = he2015.run(
            load_data_sets(data_dir), he2015.QUICK if quick else he2015.FULL, seed, jobs or -1
        )
        write_he_page(report, he)
        tables = [he.median_misses(), he.verdicts(), he.libras]
    else:
        zhao = zhao2011.run(20 if quick else 80, seed)
        write_zhao_page(report, zhao)
        tables = [zhao.condition_rows(), zhao.table]
    show("\n\n".join(map(text_table, tables)))
    console.note(f"Wrote {report}.")

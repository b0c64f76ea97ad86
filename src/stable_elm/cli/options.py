"""Arguments and flags that several commands share."""

import functools
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from stable_elm.cli.console import Console

Command = Callable[..., Any]
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)
SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)
DATA = click.Path(allow_dash=True, path_type=Path)


def repeatable(*names: str, help: str, metavar: str = "COL") -> Callable[[Command], Command]:
    return click.option(*names, multiple=True, metavar=metavar, help=f"{help} [repeatable]")


data_argument = click.argument("data", type=DATA)
drop = repeatable("--drop", help="Leave this column out.")
model_output = click.option("--output", "-o", type=OUTPUT_FILE, help="Save the model here.")
model_argument = click.argument(
    "model_file", metavar="MODEL", type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
report = click.option("--report", type=OUTPUT_FILE, help="Write a self-contained HTML page here.")
seed = click.option("--seed", type=click.IntRange(0), default=0, help="Seed of all random choices.")
as_json = click.option(
    "--json", "as_json", is_flag=True, help="Print the result as one JSON object."
)
target = repeatable(
    "--target", "targets", help="Column to predict. Default: the declared one, else the last."
)
truth = repeatable(
    "--target", "targets", help="Column with the truth, if not named as in training."
)
coverage = click.option(
    "--coverage",
    type=SHARE,
    default=0.95,
    help="Share of new values that the intervals should hold.",
)
keep_outliers = click.option(
    "--keep-outliers", is_flag=True, help="Take far values, such as -9999, as measurements."
)
_RECORD = (
    keep_outliers,
    click.option("--time", metavar="COL", help="Time stamps. Default: dates, or a name like time."),
    click.option("--every", metavar="STEP", help="Resample a plant's log to this, such as 1min."),
    click.option("--tag", metavar="COL", help="For one row per tag and time: the tags' names."),
    click.option("--value", metavar="COL", help="With --tag: the values."),
    repeatable("--quality", help="Quality flags, of the column before or of the whole row."),
)
weight = click.option("--weight", metavar="COL", help="Column with each row's weight.")
threshold = click.option(
    "--threshold",
    type=SHARE,
    metavar="P",
    help="Of two classes, predict the event wherever its probability is above this.",
)


def _costs(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    from stable_elm.evaluation.validate.events import Costs

    parts = [click.FLOAT(part, option, context) for part in text.split(":")]
    if len(parts) != 2 or not all(0 < part < 1e15 for part in parts):
        raise click.BadParameter(f"give two positive costs, such as 200:1; got {text!r}.")
    return Costs(*parts)


cost = click.option(
    "--cost",
    metavar="MISS:ALARM",
    callback=_costs,
    help="What a missed event and a false alarm cost. It sets the threshold.",
)


event = click.option(
    "--event",
    metavar="CLASS",
    help="The class that --cost or --threshold is for. Default: the rare one.",
)


def threshold_of(threshold: float | None, cost: Any) -> float | None:
    if threshold and cost:
        raise click.UsageError("--cost sets the threshold: pass only one of the two.")
    return cost.threshold if cost else threshold


by = repeatable("--by", help="Also give the scores for each segment of this column.")
group = click.option(
    "--group", metavar="COL", help="Column of subjects or batches: test and calibrate on new ones."
)
time_order = click.option(
    "--time", metavar="COL", help="Column of times: test on later rows than those fitted."
)
shuffle = click.option(
    "--shuffle", is_flag=True, help="Take the rows as independent, with no subjects or time order."
)
table_output = click.option(
    "--output",
    "-o",
    type=OUTPUT_FILE,
    help="Write here: Excel for a name ending in .xlsx, Parquet for .parquet, or else CSV.",
)
keep = repeatable("--keep", help="Copy this column to the output.")
jobs = click.option(
    "--jobs", type=click.IntRange(1), help="Processes to use. Default: one per core."
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Work on this Dask cluster, whose workers can read DATA."
)

_READING = (
    click.option("--sheet", help="Excel sheet, by name or by number from 1."),
    click.option("--delimiter", metavar="CHAR", help="Cell separator, or 'tab' or 'space'."),
    click.option("--decimal", type=click.Choice([".", ","]), help="Decimal mark."),
    click.option(
        "--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="How to read 01/02/2024."
    ),
    click.option("--encoding", help="Text encoding, such as cp1250."),
    click.option("--header/--no-header", default=None, help="Whether the first row holds names."),
    click.option(
        "--skip-line",
        "skip_lines",
        type=click.IntRange(1),
        multiple=True,
        metavar="N",
        help="Ignore this line; repeatable.",
    ),
    repeatable("--missing", help="Treat this text as missing.", metavar="TEXT"),
    click.option("--keep-totals", is_flag=True, help="Read rows that sum up the others as data."),
)
require_targets = click.option(
    "--require-targets", is_flag=True, help="Stop at rows with no target, instead of skipping them."
)
_ROLES = (
    target,
    require_targets,
    keep_outliers,
    click.option(
        "--task",
        type=click.Choice(["regression", "classification"]),
        help="Default: judged from the target.",
    ),
    drop,
    repeatable(
        "--use", help="Take this column as it is: no identifier, and every spelling a level."
    ),
    repeatable("--categorical", help="Read this column as categories."),
)


def applied(options: tuple[Callable[[Command], Command], ...], command: Command) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


def reading(command: Command) -> Command:
    """Add the flags on how to read a file, and pass them as one ``ReadOptions``."""

    @functools.wraps(command)
    def gathered(*arguments: Any, **named: Any) -> Any:
        from stable_elm.io.table_file import ReadOptions

        note = click.get_current_context().ensure_object(Console).note
        flags = {f.name: named.pop(f.name) for f in fields(ReadOptions) if f.name in named}
        return command(*arguments, read_options=ReadOptions(**flags, note=note), **named)

    return applied(_READING, gathered)


def record(command: Command) -> Command:
    """Add the flags on a plant's log. All but ``time`` join the ``ReadOptions``."""
    return applied(_RECORD, command)


def roles(command: Command) -> Command:
    """Add the flags on each column's role. They arrive as the keywords of ``Roles``."""
    return applied(_ROLES, command)


def checked_order(flags: dict[str, Any]) -> dict[str, Any]:
    if sum(bool(flags[name]) for name in ("group", "time", "shuffle")) > 1:
        raise click.UsageError("Pass only one of --group, --time and --shuffle.")
    return flags

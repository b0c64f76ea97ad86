"""The flags of a search: its goals, bounds, fixed values and constraints."""

import csv
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from stable_elm.cli import options

_OF_SHEETS = ("failed", "use", "drop")

target = options.repeatable(
    "--target",
    "targets",
    metavar="NAME",
    help="Which of several targets, or the class whose probability is meant.",
)
bound = options.repeatable(
    "--bound",
    "bounds",
    help="Range of a column, or COL=A,B for its levels. Default: as in the runs so far.",
    metavar="COL=LOW:HIGH[:STEP]",
)
continuous = options.repeatable(
    "--continuous", help="Allow fractions in a column that held whole numbers."
)
_SEARCH = (
    options.repeatable(
        "--goal",
        "goals",
        metavar="[NAME=]AIM",
        help="max (the default), min, a value to hit, or a specification LOW:HIGH.",
    ),
    bound,
    options.repeatable("--fix", "fixed", help="Hold a column.", metavar="COL=VALUE"),
    options.repeatable(
        "--constraint", "constraints", help='Such as "cement + slag <= 500".', metavar="TEXT"
    ),
    continuous,
    target,
    options.repeatable(
        "--failed", metavar="TEXT", help='In a sheet, marks a failed run, as "failed" does.'
    ),
    options.repeatable("--use", help="In a sheet, this column is a setting."),
    options.repeatable("--drop", help="In a sheet, this column is no setting."),
    options.coverage,
    options.seed,
)


def search(command: options.Command) -> options.Command:
    return options.applied(_SEARCH, options.reading(command))


def opened(path: Path | None, read_options: Any, flags: dict[str, Any]) -> tuple[Any, Any, Any]:
    """A model or a campaign, with None for the other; and the flags as Python's arguments."""
    from stable_elm._runtime.file_kinds import is_of_kind
    from stable_elm.cli.jobs.matching import load_table_model
    from stable_elm.experiments.campaign import Campaign, ColumnRoles

    if path and path.is_file() and is_of_kind(path, "model"):
        if stray := [name for name in _OF_SHEETS if flags[name]]:
            raise click.UsageError(f"--{stray[0]} is for a sheet of runs, not a model.")
        return (model := load_table_model(path)), None, keywords(model, flags)
    goals, targets = _goals(flags), flags["targets"]
    limited = [text.partition("=")[0].strip() for text in (*flags["bounds"], *flags["fixed"])]
    failed = ("failed", *flags["failed"])
    named = [name for name in goals if name]
    wishes = ColumnRoles(
        named, flags["constraints"], limited, targets, flags["use"], flags["drop"], failed
    )
    campaign = Campaign.of(path, read_options, wishes)
    given = _limits({f.name: f.type == "string" for f in campaign.settings.schema}, flags)
    results = campaign.results.column_names
    if "" in goals and len(results) > 1:
        raise click.UsageError("With several results, each --goal names its own: NAME=max.")
    return None, campaign, given | {"goal": _by_target(goals, results), "target": None}


def keywords(model: Any, flags: dict[str, Any]) -> dict[str, Any]:
    from stable_elm._runtime.state import state_of
    from stable_elm.experiments.quantity import target_labels

    inputs, targets = state_of(model).inputs, flags["targets"]
    given = _limits(dict(zip(inputs.labels, map(bool, inputs.levels), strict=True)), flags)
    if "goals" not in flags:
        return given | {"target": one_target(targets)}
    if list(goals := _goals(flags)) == [""] and not isinstance(goals[""], tuple):
        return given | {"goal": goals[""], "target": one_target(targets)}
    names = list(targets) or target_labels(state_of(model).targets)
    if "" in goals and len(names) > 1:
        raise click.UsageError("With several targets, each --goal names its own: NAME=max.")
    return given | {"goal": _by_target(goals, names), "target": None}


def one_target(targets: tuple[str, ...]) -> str | None:
    if len(targets) > 1:
        raise click.UsageError("Pass one --target. For several goals, repeat --goal NAME=max.")
    return targets[0] if targets else None


def _goals(flags: dict[str, Any]) -> dict[str, Any]:
    """By name, which may be empty."""
    goals: dict[str, Any] = {}
    for text in flags["goals"] or ["max"]:
        name, _, aim = (part.strip() for part in text.rpartition("="))
        if name in goals or name.endswith(("<", ">")):
            raise click.UsageError(
                "Give each result one --goal, as in strength=max, or viscosity=:3 for at most 3."
            )
        goals[name] = tuple(side.strip() or None for side in aim.split(":")) if ":" in aim else aim
    return goals


def _by_target(goals: dict[str, Any], names: list[str]) -> dict[str, Any]:
    from stable_elm.io.reading import match_columns

    matches = match_columns(goals, names) | {"": names[0]}
    return {matches[name] or name: aim for name, aim in goals.items()}


def _limits(is_category: dict[str, bool], flags: dict[str, Any]) -> dict[str, Any]:
    """Columns may be typed in any case."""
    from stable_elm.io.reading import find_columns

    names = list(is_category)

    def by_column(texts: tuple[str, ...], flag: str) -> dict[str, str]:
        pairs: dict[str, str] = {}
        for text in texts:
            if "=" not in text:
                raise click.UsageError(f"{flag} needs COL=..., but got {text!r}.")
            exact = max((n for n in names if text.startswith(f"{n}=")), key=len, default=None)
            typed = exact or text.partition("=")[0]
            (name,) = find_columns([exact or typed.strip()], names)
            if name in pairs:
                raise click.UsageError(f"{flag} names {name!r} twice.")
            pairs[name] = text[len(typed) + 1 :].strip()
        return pairs

    def values(name: str, parts: list[str]) -> list[Any]:
        with suppress(ValueError):
            if not is_category[name]:
                return [float(part) if part.strip() else None for part in parts]
        return [part.strip() or None for part in parts]

    def sides(name: str, text: str) -> Any:
        if is_category[name] or ("," in text and ":" not in text):
            return values(name, next(csv.reader([text], skipinitialspace=True)))
        if text.count(":") not in (1, 2):
            raise click.UsageError(
                f"--bound {name!r} needs LOW:HIGH, LOW:HIGH:STEP or levels A,B; got {text!r}."
            )
        return tuple(values(name, text.split(":")))

    given: dict[str, Any] = {
        name: flags[name] for name in ("constraints", "coverage") if name in flags
    }
    given["bounds"] = {
        n: sides(n, text) for n, text in by_column(flags["bounds"], "--bound").items()
    }
    given |= {"continuous": find_columns(flags["continuous"], names), "random_state": flags["seed"]}
    if "fixed" in flags:
        fixed = by_column(flags["fixed"], "--fix")
        given["fixed"] = {name: values(name, [text])[0] for name, text in fixed.items()}
    return given

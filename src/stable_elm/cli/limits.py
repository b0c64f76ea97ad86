"""The flags of a search: its goals, bounds, fixed values and constraints."""

from dataclasses import fields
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
    metavar="COL=LOW:HIGH[:STEP|:log]",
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


def opened(path: Path | None, read_options: Any, flags: dict[str, Any]) -> tuple[Any, Any]:
    """A model or a campaign's round, with None for the other."""
    from stable_elm._runtime.file_kinds import is_of_kind
    from stable_elm.cli.jobs.matching import load_table_model
    from stable_elm.cli.jobs.suggesting import Round
    from stable_elm.experiments.roles import Wishes

    if path and path.is_file() and is_of_kind(path, "model"):
        if stray := [name for name in _OF_SHEETS if flags.get(name)]:
            raise click.UsageError(f"--{stray[0]} is for a sheet of runs, not a model.")
        return load_table_model(path), None
    given = {each.name: flags[each.name] for each in fields(Wishes) if flags.get(each.name)}
    given |= {
        "goals": _goals(flags.get("goals", ())),
        "candidates": str(flags.get("candidates") or ""),
    }
    return None, Round.of(path, read_options, Wishes(**given))


def keywords(model: Any, flags: dict[str, Any]) -> dict[str, Any]:
    from stable_elm._runtime.state import state_of
    from stable_elm.experiments.definition import parsed_goal
    from stable_elm.experiments.quantity import target_labels

    inputs, targets = state_of(model).inputs, flags["targets"]
    given = _limits(dict(zip(inputs.labels, map(bool, inputs.levels), strict=True)), flags)
    if "goals" not in flags:
        return given | {"target": one_target(targets)}
    goals = {name: parsed_goal(aim) for name, aim in _goals(flags["goals"] or ("max",)).items()}
    if list(goals) == [""] and not isinstance(goals[""], tuple):
        return given | {"goal": goals[""], "target": one_target(targets)}
    names = list(targets) or target_labels(state_of(model).targets)
    if "" in goals and len(names) > 1:
        raise click.UsageError("With several targets, each --goal names its own: NAME=max.")
    return given | {"goal": _by_target(goals, names), "target": None}


def one_target(targets: tuple[str, ...]) -> str | None:
    if len(targets) > 1:
        raise click.UsageError("Pass one --target. For several goals, repeat --goal NAME=max.")
    return targets[0] if targets else None


def _goals(texts: tuple[str, ...]) -> dict[str, str]:
    """By name, which may be empty."""
    goals: dict[str, str] = {}
    for text in texts:
        name, _, aim = (part.strip() for part in text.rpartition("="))
        if name in goals or name.endswith(("<", ">")):
            raise click.UsageError(
                "Give each result one --goal, as in strength=max, or viscosity=:3 for at most 3."
            )
        goals[name] = aim
    return goals


def _by_target(goals: dict[str, Any], names: list[str]) -> dict[str, Any]:
    from stable_elm.io.reading import match_columns

    matches = match_columns(goals, names) | {"": names[0]}
    return {matches[name] or name: aim for name, aim in goals.items()}


def _limits(is_category: dict[str, bool], flags: dict[str, Any]) -> dict[str, Any]:
    """Columns may be typed in any case."""
    from stable_elm.experiments.defining import by_column
    from stable_elm.experiments.definition import parsed_bound, parsed_values
    from stable_elm.io.reading import find_columns

    names = list(is_category)
    given: dict[str, Any] = {n: flags[n] for n in ("constraints", "coverage") if n in flags}
    given |= {n: find_columns(flags[n], names) for n in ("continuous", "same") if n in flags}
    bounds = by_column(flags["bounds"], names, "--bound")
    given["bounds"] = {n: parsed_bound(n, text, is_category[n]) for n, text in bounds.items()}
    if "fixed" in flags:
        fixed = by_column(flags["fixed"], names, "--fix")
        given["fixed"] = {n: parsed_values([text], is_category[n])[0] for n, text in fixed.items()}
    return given | {"random_state": flags["seed"]}

"""Which columns of a sheet are settings and which are results, where no definition says so yet.

What the user names is taken as named. Of the rest, the settings stand left of the first result, and
whatever else was measured stands to its right, where it must not be given made-up values.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from stable_elm._runtime.checks import listing
from stable_elm.data.encoding.identifiers import identifiers, is_named_as_id
from stable_elm.experiments.constraints import names_in
from stable_elm.experiments.definition import Definition
from stable_elm.experiments.sheet import Sheet
from stable_elm.io.columns import plain_table
from stable_elm.io.reading import find_columns, match_columns
from stable_elm.io.table_file import TableError

_REPLICATE = re.compile(r"(?i)(.+?)[\W_]*(?:(?<![a-z])rep(?:licate)?[\W_]*)?\d{1,2}\)?")
_REMARK_NAME = re.compile(r"(?i)notes?|remarks?|comments?|date|name|label")
_MOST_WORDS = 3  # in a level, on average


@dataclass(frozen=True)
class Wishes:
    """What a command's flags say of the campaign, with the names as they were typed."""

    goals: dict[str, str] = field(default_factory=dict)  # a name may be empty
    bounds: Sequence[str] = ()  # each as NAME=TEXT
    fixed: Sequence[str] = ()
    constraints: Sequence[str] = ()
    continuous: Sequence[str] = ()
    targets: Sequence[str] = ()
    use: Sequence[str] = ()
    drop: Sequence[str] = ()
    failed: Sequence[str] = ()
    same: Sequence[str] = ()
    candidates: str = ""
    keep: Sequence[str] = ()

    @property
    def limited(self) -> list[str]:
        return [text.partition("=")[0].strip() for text in (*self.bounds, *self.fixed)]


def first_header(wishes: Wishes, library: pa.Table | None) -> list[str]:
    """For an empty sheet."""
    settings = [*(library.column_names if library else ()), *wishes.limited]
    results = [*wishes.targets]
    results += [
        goal for goal in wishes.goals if goal and not names_in(goal, [*wishes.limited, *results])
    ]
    if not (results and settings):
        raise ValueError(
            "With no runs yet, name each setting with --bound and each result with --goal, as in "
            "--bound pH=5:8:0.1 --goal strength=max."
        )
    settings = [name for name in settings if name not in (*results, *wishes.drop)]
    return list(dict.fromkeys([*settings, *results]))


def _stem(name: str) -> str | None:
    return match[1] if (match := _REPLICATE.fullmatch(name)) else None


def replicates_in(goals: dict[str, str], names: list[str]) -> tuple[dict[str, str], dict[str, Any]]:
    """The goals, and the columns of each result that they name by its stem or as a mean.

    So "gloss" and "(gloss1 + gloss2) / 2" both mean the one result in those two columns.
    """
    stems = {
        stem: [n for n in names if _stem(n) == stem] for stem in filter(None, map(_stem, names))
    }
    stems = {stem: own for stem, own in stems.items() if len(own) > 1 and stem not in names}
    means = {f"({'+'.join(own)})/{len(own)}".replace(" ", ""): stem for stem, own in stems.items()}
    goals = {means.get(text.replace(" ", ""), text): aim for text, aim in goals.items()}
    named = {name for text in goals for name in _mentioned(text, [*names, *stems])}
    return goals, {stem: own for stem, own in stems.items() if stem in named}


def _mentioned(text: str, names: list[str]) -> list[str]:
    exact = match_columns([text], names)[text]
    return [exact] if exact else names_in(text, names)


def results_of(
    sheet: Sheet, old: Definition, wishes: Wishes, asked: list[str]
) -> tuple[dict[str, str], dict[str, list[str]]]:
    """The goals with their names as the sheet has them, and each result's columns."""
    goals, groups = replicates_in(wishes.goals or old.goals or {"": "max"}, sheet.names)
    groups |= old.results
    owners = {column: name for name, columns in groups.items() for column in columns}
    names = list(dict.fromkeys(owners.get(name, name) for name in sheet.names))
    results = [*groups, *find_columns(wishes.targets, names)]
    for goal in filter(None, goals):
        mentioned = _mentioned(goal, names) or find_columns([goal], names)
        if len(mentioned) == 1 or not set(mentioned) & set(results):
            last = [name for name in mentioned if name not in asked][-1:]
            results += [
                n
                for n in mentioned
                if last
                and n not in asked
                and (n in last or (_stem(n) and _stem(n) == _stem(last[0])))
            ]
    dropped = find_columns(wishes.drop, sheet.names)
    results = results or [name for name in names if name not in (*asked, *dropped)][-1:]
    if not results:
        raise TableError("The sheet has no column for a result.")
    later = names[min(map(names.index, results)) :]
    for text in (*filter(None, goals), *old.constraints, *wishes.constraints):
        mentioned = [name for name in _mentioned(text, names) if name not in asked]
        results += [name for name in mentioned if name in later or sheet.form(name) == "formula"]
    results = [name for name in names if name in results]
    if clash := set(results) & set(asked):
        raise TableError(f"{min(clash)!r} is a result. Limit it with --goal NAME=LOW:HIGH.")
    if "" in goals and len(results) > 1:
        raise TableError("With several results, each --goal names its own: NAME=max.")
    matches = match_columns(goals, names) | {"": results[0]}
    goals = {matches[text] or text: aim for text, aim in goals.items()}
    used = {name for text in goals for name in _mentioned(text, names)}
    if clash := used & set(results) & set(dropped):
        raise TableError(f"{min(clash)!r} is named by a goal, so it cannot be dropped.")
    return goals, {name: groups.get(name, [name]) for name in results if name not in dropped}


def before_results(sheet: Sheet, result_columns: Collection[str]) -> list[str]:
    """Or all the others, if the results come first."""
    names = sheet.names
    first = min(map(names.index, result_columns))
    is_first = all(is_named_as_id(name) or name in sheet.file.left_out for name in names[:first])
    return [name for name in (names if is_first else names[:first]) if name not in result_columns]


def likely_settings(sheet: Sheet, names: list[str], result_columns: Collection[str]) -> list[str]:
    """Those of these that can be chosen, and do not describe a run or repeat its result."""
    names = [n for n in names if n not in sheet.file.left_out and sheet.form(n) != "formula"]
    stems = set(filter(None, map(_stem, result_columns)))
    names = [name for name in names if _stem(name) not in stems] or names
    records = records_in(sheet.typed(dict.fromkeys(names))) if names else set()
    names = [name for name in names if name not in records]
    for result in result_columns:
        # Measurements stand right of the settings, so one would be the last of these.
        if (read := [n for n in sheet.read_by(result) if n in names]) and names[-1] in read:
            raise TableError(
                f"The result {result!r} is computed from {listing(read)}. Pass --drop for each of "
                "those that is measured, and --use for each that is a setting."
            )
    return names


def records_in(table: pa.Table) -> set[str]:
    """Columns such as a run's number, its date, or a remark."""
    numbers = table.select(
        [field.name for field in table.schema if pa.types.is_floating(field.type)]
    )
    found = (
        set(identifiers(plain_table(numbers), None))
        if len(table) and numbers.num_columns
        else set()
    )
    for name, column in zip(table.column_names, table.columns, strict=True):
        is_name = is_named_as_id(name)
        if pa.types.is_string(column.type):
            # Twelve ligands that were tried once each are levels, but S1 to S12 number the rows.
            cells = column.drop_null().to_pylist()
            is_counter = len({re.sub(r"\d+", "0", cell) for cell in cells}) == 1 < len(cells)
            is_prose = sum(len(cell.split()) for cell in cells) > _MOST_WORDS * len(cells)
            is_name = len(set(cells)) == len(cells) and (is_name or is_counter or is_prose)
        is_date = pa.types.is_temporal(column.type)
        if (
            is_name
            or is_date
            or _REMARK_NAME.fullmatch(name)
            or 2 * column.null_count > len(column)
        ):
            found.add(name)
    return found

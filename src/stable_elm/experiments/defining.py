"""A campaign's definition for this round: the stored one, changed by the flags.

Whatever neither of them says of a setting is taken from the runs, once, and is then stored.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stable_elm._runtime.checks import listing
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.data.encoding.levels import near_twins
from stable_elm.experiments.constraints import names_in
from stable_elm.experiments.definition import (
    READING,
    Definition,
    bound_entry,
    parsed_bound,
    parsed_values,
)
from stable_elm.experiments.mixtures import sums_in
from stable_elm.experiments.roles import (
    Wishes,
    before_results,
    likely_settings,
    records_in,
    results_of,
)
from stable_elm.experiments.sheet import Sheet
from stable_elm.io.columns import level_name
from stable_elm.io.reading import find_columns
from stable_elm.io.table_file import TableError
from stable_elm.models.auto.input_warp import spans_decades

_FEWEST_STEPS = 50  # in a range whose step is not stated, unless the sheet is typed more coarsely
_NUMBER = re.compile(r"(?<![\w.])\d+\.?\d*|\s")


def by_column(texts: Sequence[str], names: list[str], flag: str) -> dict[str, str]:
    """From flags of the form NAME=TEXT, whose names may be typed in any case."""
    pairs: dict[str, str] = {}
    for text in texts:
        if "=" not in text:
            raise ValueError(f"{flag} needs COL=..., but got {text!r}.")
        exact = max((n for n in names if text.startswith(f"{n}=")), key=len, default=None)
        typed = exact or text.partition("=")[0]
        (name,) = find_columns([exact or typed.strip()], names)
        if name in pairs:
            raise ValueError(f"{flag} names {name!r} twice.")
        pairs[name] = text[len(typed) + 1 :].strip()
    return pairs


def defined(sheet: Sheet, old: Definition, wishes: Wishes, library: pa.Table | None) -> Definition:
    """``old`` is empty in the first round. ``library`` holds any candidates."""
    names, note = sheet.names, sheet.options.note
    if absent := [name for name in old.columns if name not in names]:
        raise TableError(
            f"The campaign has a column {absent[0]!r}, which the sheet lacks. Restore its name, or "
            "edit the campaign's file."
        )
    bounds, fixed = (
        by_column(wishes.bounds, names, "--bound"),
        by_column(wishes.fixed, names, "--fix"),
    )
    use, same, fine, drop, keep = (
        find_columns(typed, names)
        for typed in (wishes.use, wishes.same, wishes.continuous, wishes.drop, wishes.keep)
    )
    asked = [n for n in (*old.settings, *bounds, *fixed, *use, *same) if n not in drop]
    if computed := [name for name in asked if sheet.form(name) == "formula"]:
        raise TableError(
            f"Column {computed[0]!r} holds a formula, so it cannot be set. Limit it with a "
            f"constraint, such as --constraint '{computed[0]} >= 0'."
        )
    goals, results = results_of(sheet, old, wishes, asked)
    of_results = [name for columns in results.values() for name in columns]
    free = [n for n in before_results(sheet, of_results) if n not in (*asked, *drop, *keep)]
    if sheet.is_new and library:
        records = records_in(library)
        asked += [name for name in free if name not in records]
    elif not old.settings:
        asked += likely_settings(sheet, free, of_results)
    elif new := likely_settings(sheet, [n for n in free if n not in old.other_columns], of_results):
        raise TableError(
            f"Column {new[0]!r} is new to the campaign. Pass --use {new[0]!r} if it is a setting, "
            f"or --drop {new[0]!r} if not."
        )
    if not (settings := [name for name in names if name in asked]):
        raise TableError("No setting stands left of the results. Name each with --use.")

    is_changed = {*bounds, *fine, *use, *(name for name in settings if name not in old.settings)}
    kinds = {n: kind_of(old, n) if n in old.settings else None for n in settings}
    runs, limits = sheet.typed(kinds), dict(old.settings)
    values = {name: _with_library(runs[name], library, name) for name in settings}
    for name in (name for name in settings if name in is_changed):
        is_category = pa.types.is_string(values[name].type)
        stated = parsed_bound(name, bounds[name], is_category) if name in bounds else None
        if name in old.settings and stated is None:
            stated = old.bounds[name][: 2 if name in fine else None]
        if stated is None and name in fixed and not len(values[name]):
            stated = parsed_values([fixed[name]], False)
        if stated is None and is_category and name not in use:
            _refuse_twins(name, values[name])
        is_offered = library is not None and name in library.column_names
        limits[name] = bound_entry(_completed(name, stated, values[name], name in fine, is_offered))
    new_one = replace(
        old,
        goals=goals,
        settings={name: limits[name] for name in settings},
        results=results,
        other_columns=[name for name in names if name not in (*settings, *of_results)],
        constraints=_joined(old.constraints, wishes.constraints),
        same=[name for name in settings if name in (*old.same, *same)],
        failed=list(dict.fromkeys([*old.failed, *wishes.failed])),
        candidates=wishes.candidates or old.candidates,
        keep=keep or old.keep,
        reading=_reading(sheet),
    )
    held = {n: value for n, value in old.fixed.items() if n in settings and n not in bounds}
    held |= {n: parsed_values([text], new_one.is_category(n))[0] for n, text in fixed.items()}
    earlier = {name: old.earlier.get(name, []) for name in settings}
    earlier |= {
        n: list(dict.fromkeys(strays(new_one, n, runs[n]).values()))
        for n in is_changed & {*settings}
    }
    new_one = replace(new_one, fixed=held, earlier={n: own for n, own in earlier.items() if own})
    for name in (*bounds, *fixed):
        _doubt_far_limits(new_one, name, runs[name].drop_null())
    if old.settings:
        return new_one
    return replace(new_one, constraints=[*new_one.constraints, *_sums(runs, sheet, new_one, note)])


def kind_of(definition: Definition, name: str) -> str | None:
    """As a setting's column is read. Dates are told by their look."""
    if definition.is_category(name):
        return "category"
    return None if isinstance(definition.bounds[name][0], str) else "number"


def strays(definition: Definition, name: str, column: pa.ChunkedArray) -> dict[int, Any]:
    """By row: levels that are not allowed, and numbers further from the range than its width."""
    bound, cells = definition.bounds[name], column.to_pylist()
    if definition.is_category(name):
        return {
            i: level_name(c)
            for i, c in enumerate(cells)
            if c is not None and level_name(c) not in bound
        }
    if kind_of(definition, name) is None:
        return {}
    ends = bound if isinstance(bound, list) else bound[:2]
    if None in ends:
        raise ValueError(f"The range of {name!r} needs both of its ends.")
    low, high = min(ends), max(ends)
    width = high - low or abs(high)
    return {
        i: c for i, c in enumerate(cells) if c is not None and not low - width <= c <= high + width
    }


def _doubt_far_limits(definition: Definition, name: str, runs: pa.ChunkedArray) -> None:
    """Such as 0.3:0.5 for a column that shows 30% to 50%, or 70 for 7.0."""
    if kind_of(definition, name) != "number" or len(runs.unique()) < 2:
        return
    bound, (low, high) = definition.bounds[name], pc.min_max(runs).as_py().values()
    limits = bound if isinstance(bound, list) else bound[:2]
    limits = [definition.fixed[name]] if name in definition.fixed else limits
    if not isinstance(limits[0], str) and max(min(limits) - high, low - max(limits)) > high - low:
        warn(
            f"The runs have {name!r} from {low:g} to {high:g}, far from its new limits. Check "
            "their units and decimal point.",
            DataWarning,
        )


def _with_library(column: pa.ChunkedArray, library: pa.Table | None, name: str) -> pa.ChunkedArray:
    """The values that a setting is known to take."""
    if not (library and name in library.column_names):
        return column.drop_null()
    known = library[name].drop_null()
    return pa.chunked_array([*known.chunks, *column.drop_null().cast(known.type).chunks])


def _refuse_twins(name: str, column: pa.ChunkedArray) -> None:
    if twins := near_twins(column.unique().to_pylist()):
        raise TableError(
            f"Column {name!r} holds both {twins[0]!r} and {twins[1]!r}. Spell them alike, or pass "
            f"--use {name!r} if they differ."
        )


def _completed(
    name: str, stated: Any, column: pa.ChunkedArray, is_fine: bool, is_offered: bool
) -> Any:
    """A setting's levels, or its range and step, from the runs where they are not stated.

    A library offers its values as they are, so those get no step.
    """
    if isinstance(stated, list):
        return stated
    sides: tuple[Any, ...] = stated or (None, None)
    low, high, *step = sides
    if None in (low, high):
        if not len(column):
            raise ValueError(
                f"{name!r} has no values yet. Give it a range or levels with --bound, or --drop it."
            )
        if pa.types.is_string(column.type):
            return sorted(column.unique().to_pylist())
        ends = [
            e if isinstance(e, float | int) else str(e)[:10]
            for e in pc.min_max(column).as_py().values()
        ]
        low, high = (ends[0] if low is None else low), (ends[1] if high is None else high)
    if step or isinstance(low, str) or not 0 < high - low < np.inf:
        return low, high, *step
    values = np.array([] if is_fine else column.to_pylist(), float)
    if len(values) and spans_decades(low, high, values.mean()):
        return low, high, "log"
    return (low, high) if is_offered else _in_round_steps(low, high, values)


def _in_round_steps(low: float, high: float, values: Any) -> tuple[float, float, float]:
    step = 10 ** np.floor(np.log10((high - low) / _FEWEST_STEPS))
    if len(values):
        values = np.r_[values, low, high]
        while step < 0.5 and np.allclose(tens := values / (10 * step), tens.round(), 0, 1e-6):
            step *= 10
        if np.allclose(counts := (values - low) / step, counts.round()):
            # Runs in fives show the equipment's step. A design's few levels do not.
            common = np.gcd.reduce(counts.round().astype(int))
            step *= common if common in (2, 5, 10) and counts[-1] >= 8 * common else 1
    return float(f"{np.ceil(low / step - 1e-6) * step:.15g}"), high, float(f"{step:.1g}")


def _joined(old: list[str], new: Sequence[str]) -> list[str]:
    """A constraint replaces one that differs from it only in its numbers."""
    forms = {_NUMBER.sub("", text) for text in new}
    kept = [text for text in old if text in new or _NUMBER.sub("", text) not in forms]
    return list(dict.fromkeys([*kept, *new]))


def _reading(sheet: Sheet) -> dict[str, Any]:
    """With the sheet's name, if a workbook has others that could grow to be taken for it."""
    given = {name: getattr(sheet.options, name) for name in READING}
    if sheet.workbook and len(sheet.workbook.book.sheetnames) > 1:
        given["sheet"] = sheet.workbook.sheet.title
    return {
        n: value if isinstance(value, str) else list(value) for n, value in given.items() if value
    }


def _sums(
    runs: pa.Table, sheet: Sheet, stated: Definition, note: Callable[[str], None]
) -> list[str]:
    """Constraints for the sums that nearly every run has kept."""
    names = [field.name for field in runs.schema if pa.types.is_floating(field.type)]
    cells = np.array([runs[name].to_numpy() for name in names]).reshape(len(names), len(runs)).T
    named, texts = [set(names_in(text, runs.column_names)) for text in stated.constraints], []
    for parts, total, odd in sums_in(cells):
        if not any(each.issuperset(names[j] for j in parts) for each in named):
            quoted = (n if n.isidentifier() else f"`{n}`" for n in (names[j] for j in parts))
            texts.append(f"{' + '.join(quoted)} = {total:.15g}")
            but = f" but for row {listing(sheet.lines[odd].tolist())}" * bool(len(odd))
            note(f"Keeping {texts[-1].replace('`', '')}, as in the runs so far{but}.")
    return texts

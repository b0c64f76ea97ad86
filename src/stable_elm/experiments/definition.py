"""What a campaign is: its settings, results, goals and limits, kept as TOML beside its sheet.

The first round writes it, and later rounds read it, so that nothing is guessed twice. A range or a
goal is written there as it is typed in a flag.
"""

import csv
import tomllib
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

import tomli_w

from stable_elm._runtime.checks import listing, suggestion
from stable_elm._runtime.files import atomic_output
from stable_elm.io.columns import level_name

SUFFIX, _FORMAT = ".campaign.toml", 1
# How the sheet is read, by the names of `ReadOptions`.
READING = ("sheet", "delimiter", "decimal", "date_order", "encoding", "skip_lines", "missing")
_FORMS = {"list": "a list of quoted texts", "dict": "a table", "str": "a quoted text"}
_HEADING = """\
# The campaign in {sheet}. You may edit this file, and `stable-elm suggest` keeps it up to date.
# A setting is "LOW:HIGH", "LOW:HIGH:STEP", "LOW:HIGH:log" or a list of levels.
# A goal is "max", "min", a value to hit, or a specification such as ":6" or "2:4".

"""


@dataclass(frozen=True)
class Definition:
    constraints: list[str] = field(default_factory=list)
    same: list[str] = field(default_factory=list)  # settings with one value for a whole batch
    failed: list[str] = field(default_factory=list)  # further words for a run with no result
    other_columns: list[str] = field(default_factory=list)
    candidates: str = ""  # a table of the allowed runs, relative to the sheet's folder
    keep: list[str] = field(default_factory=list)  # its columns that are copied to the sheet
    goals: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    results: dict[str, list[str]] = field(default_factory=dict)  # each one's columns
    fixed: dict[str, Any] = field(default_factory=dict)
    # Values in the sheet that lie outside a setting's limits, and are known to be no slips.
    earlier: dict[str, list[Any]] = field(default_factory=dict)
    reading: dict[str, Any] = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        return [*self.settings, *(name for names in self.results.values() for name in names)]

    def is_category(self, name: str) -> bool:
        given = self.settings[name]
        return isinstance(given, list) and any(isinstance(level, str | bool) for level in given)

    @property
    def bounds(self) -> dict[str, Any]:
        """As `suggest` takes them."""
        return {
            name: parsed_bound(name, given, False)
            if isinstance(given, str)
            else list(map(level_name, given))
            if self.is_category(name)
            else given
            for name, given in self.settings.items()
        }

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            entries = tomllib.loads(path.read_text("utf-8-sig"))
            if entries.pop("format", _FORMAT) != _FORMAT:
                raise ValueError("It is from a later release. Upgrade stable-elm.")
            return cls._of(entries)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None

    @classmethod
    def _of(cls, entries: dict[str, Any]) -> Self:
        empty = asdict(cls())
        for key, value in entries.items():
            if key not in empty:
                hint = suggestion(key, list(empty)) or f" The entries are {listing(empty, 20)}."
                raise ValueError(f"There is no entry {key!r}.{hint}")
            is_texts = isinstance(value, list) and all(isinstance(item, str) for item in value)
            if type(value) is not type(empty[key]) or (isinstance(value, list) and not is_texts):
                form = _FORMS[type(empty[key]).__name__]
                raise ValueError(f"{key} must be {form}.")
        goals = {name: level_name(aim) for name, aim in entries.get("goals", {}).items()}
        found = replace(cls(**entries), goals=goals)
        if any("constraints" in table for table in entries.values() if isinstance(table, dict)):
            raise ValueError("constraints must stand above the first [section].")
        for section, kinds in {"settings": str | list, "results": list, "earlier": list}.items():
            for name, value in getattr(found, section).items():
                if not (value and isinstance(value, kinds)):
                    form = 'a range such as "1:5", or a list' if section == "settings" else "a list"
                    raise ValueError(f"Under [{section}], {name!r} must be {form}.")
        if stray := [name for name in (*found.same, *found.fixed) if name not in found.settings]:
            raise ValueError(f"{stray[0]!r} is not among the [settings].")
        if stray := [name for name in found.reading if name not in READING]:
            raise ValueError(f"[reading] takes {listing(READING, 20)}; got {stray[0]!r}.")
        if not (found.bounds and found.results):
            raise ValueError("It needs [settings] and [results].")
        return found

    def write(self, sheet: Path) -> None:
        entries = {name: value for name, value in asdict(self).items() if value}
        text = _HEADING.format(sheet=ascii(sheet.name)) + _toml({"format": _FORMAT} | entries)
        with atomic_output(path_beside(sheet), "table") as stream:
            stream.write(text.encode())

    def changes_from(self, old: "Definition") -> list[str]:
        """Each in a few words."""
        changes = []
        for key in (each.name for each in fields(self)):
            new, was = getattr(self, key), getattr(old, key)
            if isinstance(new, dict):
                changes += [
                    f"{name} = {new[name]!r} in [{key}]"
                    for name in new
                    if new[name] != was.get(name)
                ]
                changes += [f"{name} is no longer in [{key}]" for name in was if name not in new]
            elif new != was:
                changes.append(f"{key} = {new!r}")
        return changes


def _toml(entries: dict[str, Any]) -> str:
    """With each list on one line, which tomli-w would spread over many."""
    text = tomli_w.dumps(entries)
    return text.replace("[\n    ", "[").replace(",\n    ", ", ").replace(",\n]", "]")


def path_beside(sheet: Path) -> Path:
    return sheet.with_suffix(SUFFIX)


def parsed_values(parts: list[str], is_category: bool) -> list[Any]:
    with suppress(ValueError):
        if not is_category:
            return [float(part) if part.strip() else None for part in parts]
    return [part.strip() or None for part in parts]


def parsed_bound(name: str, text: str, is_category: bool) -> Any:
    """A tuple for a range, in which None is an open side; or a list of levels."""
    if is_category or ("," in text and ":" not in text):
        return parsed_values(next(csv.reader([text], skipinitialspace=True)), is_category)
    if len(parts := text.split(":")) not in (2, 3):
        raise ValueError(
            f"The bound of {name!r} needs LOW:HIGH, LOW:HIGH:STEP, LOW:HIGH:log or levels A,B; got "
            f"{text!r}."
        )
    is_log = parts[-1].strip().lower() == "log"
    return (*parsed_values(parts[: len(parts) - is_log], False), *["log"] * is_log)


def bound_entry(bound: Any) -> Any:
    """As the definition holds it."""
    if isinstance(bound, tuple):
        return ":".join(map(level_name, bound))
    return [int(x) if isinstance(x, float) and x.is_integer() else x for x in bound]


def parsed_goal(aim: str) -> Any:
    return tuple(side.strip() or None for side in aim.split(":")) if ":" in aim else aim

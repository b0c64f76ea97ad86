"""What is learned of one column, and how its cells are read as one number each."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import RowError
from stable_elm._runtime.values import cached_property
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.data.encoding.levels import by_plain_key, level_key, plain_key
from stable_elm.data.encoding.notices import MOST_EXAMPLES, Novelty, warn_of_twins
from stable_elm.io.columns import FEW_LEVELS, TIME, as_text, plain
from stable_elm.io.text_columns import Spelling, as_dates, as_numbers

_DAY = 86_400.0
_EXACT = 2.0**53
_NUMBER = r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"
MOST_LEVELS = 200_000
UNSEEN = -1  # the cell of a category that is none of the levels
_CYCLES = {"year": 365.2425 * _DAY, "week": 7 * _DAY, "day": _DAY}


@dataclass(frozen=True)
class ColumnCode:
    name: str
    kind: str  # "number", "date", "category" or "text"; if it is ignored, "empty" or "identifier"
    flags_missing: bool = False
    fill: float = 0.0
    levels: tuple[str, ...] = ()
    has_every_level: bool = True
    cycles: tuple[tuple[str, float], ...] = ()  # each with its period in seconds
    missing_words: tuple[str, ...] = ()  # in a column of numbers, such as "n.d."
    reading: str = ""  # how its text was read, if numbers or dates came as text
    aliases: tuple[tuple[str, str], ...] = ()  # other spellings in the fit, each with its level
    missing_codes: tuple[float, ...] = ()  # such as -9999
    # For AutoELM, the last encoded columns are tokens: a level's number from 1, or n-grams' hashes.
    n_tokens: int = 0
    n_unmarked: int = 0  # the last levels, which have a number but no indicator

    @classmethod
    def fit(cls, name: str, column: pa.Array, weights: Array, max_categories: int) -> Self:
        if pa.types.is_string(column.type):
            return cls._fit_categories(name, column, weights, max_categories)
        kind = "date" if pa.types.is_timestamp(column.type) else "number"
        values = cls(name, kind)._values(column)
        present = ~np.isnan(values)
        if not present.any():
            warn(f"Column {name!r} is empty, so it is ignored.", DataWarning)
            return cls(name, "empty")
        values = values[present]
        median = float(np.quantile(values, 0.5, weights=weights[present], method="inverted_cdf"))
        cycles = tuple(
            (cycle, period)
            for cycle, period in _CYCLES.items()
            if kind == "date" and np.ptp(values) >= period and np.ptp(values % period) > 1
        )
        return cls(name, kind, not present.all(), median, cycles=cycles)

    @classmethod
    def _fit_categories(cls, name: str, column: pa.Array, weights: Array, most: int) -> Self:
        coded = column.drop_null().dictionary_encode()
        counts = np.bincount(
            coded.indices.to_numpy(), np.maximum(weights[np.array(column.is_valid())], 1)
        )
        seen = coded.dictionary.to_pylist()
        totals: dict[str, tuple[float, str]] = {}  # by key: minus the count, and the first name
        for level, count in sorted(zip(seen, counts.tolist(), strict=True)):
            so_far, first = totals.get(key := level_key(level), (0, level))
            totals[key] = so_far - count, first
        ranked = sorted(totals.values())
        # Where most rows have a level of their own, such levels are identifiers.
        n_single = sum(count == -1 for count, _ in ranked)
        least = 2 if n_single > max(FEW_LEVELS, counts.sum() / 2) else 1
        levels = tuple(sorted(level for count, level in ranked[:most] if -count >= least))
        warn_of_twins(name, levels)
        if len(levels) < len(ranked):
            share = -sum(count for count, _ in ranked[len(levels) :]) / counts.sum()
            _warn_of_cut(name, len(ranked), len(levels), share, is_at_limit=len(levels) == most)
        return cls(name, "category", column.null_count > 0, 0.0, levels, len(levels) == len(ranked))

    def numbered(self, max_categories: int) -> Self:
        """With each level's number. Too many levels get that alone."""
        n_unmarked = len(self.levels) * (len(self.levels) > max_categories)
        return replace(self, n_tokens=1, n_unmarked=n_unmarked) if self.levels else self

    def in_style(self, styles: Collection[str]) -> Self:
        """Later text is read as the training file's was, if that had one style for this kind."""
        own = {"number": (".", ","), "date": ("dmy", "mdy", "ymd")}.get(self.kind, ())
        found = [style for style in own if style in styles]
        return replace(self, reading=found[0]) if len(found) == 1 else self

    def with_levels_of(self, column: pa.Array) -> Self:
        """With a number for each level that is new, if it has numbers for all so far."""
        if not (self.levels and self.n_tokens and self.has_every_level):
            return self
        text = as_text(column if pa.types.is_integer(column.type) else plain(column)).unique()
        cells, _, is_stray = self._positions(text)
        names = sorted(text.filter((cells == UNSEEN) & ~is_stray).to_pylist(), reverse=True)
        new = sorted({plain_key(name): name for name in names}.values())
        if not (new := new[: MOST_LEVELS - len(self.levels)]):
            return self
        return replace(self, levels=(*self.levels, *new), n_unmarked=self.n_unmarked + len(new))

    @property
    def n_indicators(self) -> int:
        return len(self.levels) - self.n_unmarked

    @property
    def output_names(self) -> list[str]:
        names = [f"{self.name}={level}" for level in self.levels] or [self.name]
        names += [
            f"{self.name}:{cycle}_{wave}" for cycle, _ in self.cycles for wave in ("sin", "cos")
        ]
        return names + [f"{self.name}:missing"] * self.flags_missing

    @property
    def width(self) -> int:
        return max(self.n_indicators, 1) + 2 * len(self.cycles) + self.flags_missing + self.n_tokens

    @property
    def is_ignored(self) -> bool:
        return self.kind in ("empty", "identifier")

    @property
    def lacks_blanks(self) -> bool:
        """Whether a missing cell would be new to a model that uses this column."""
        return not self.flags_missing and (self.kind in ("number", "date") or bool(self.levels))

    def read(self, column: pa.Array) -> tuple[Array, set[Novelty], Array | bool]:
        """The cells, what training lacked, and the rows that have a number where words were.

        A cell is a number, seconds since 1970, or the position of a level; NaN if it is missing.
        """
        novelties = set[Novelty]()
        is_stray: Array | bool = False
        if self.is_ignored or self.kind == "text":
            has_values = self.kind == "empty" and not np.all(
                plain(column).is_null(nan_is_null=True)
            )
            return (
                np.zeros(len(column)),
                {Novelty(self.name, "value")} if has_values else set(),
                False,
            )
        if self.kind == "category":
            # Long whole numbers would lose digits as floats.
            text = as_text(column if pa.types.is_integer(column.type) else plain(column))
            cells, novelties, is_stray = self._positions(text)
        else:
            cells = self._values(plain(column))
        if self.lacks_blanks and np.isnan(cells).any():
            novelties.add(Novelty(self.name, "blank"))
        return cells, novelties, is_stray

    def usual_cell(self, value: Any) -> float | None:
        """As `read` gives it, for a value of which there is nothing to say; otherwise None."""
        kind = type(value)
        if self.kind == "number" and kind in (float, int, bool) and abs(value) < _EXACT:
            return float(value)
        if self.kind == "category" and kind in (str, int):
            return self._position_of.get(str(value))
        if self.kind == "date" and kind.__name__ == "Timestamp":  # pandas' own, which is in UTC
            return value.timestamp()
        if value is None or (kind is float and value != value):
            return np.nan if self.flags_missing else None
        return 0.0 if self.kind == "identifier" else None

    @cached_property
    def _position_of(self) -> dict[str, float]:
        return {level: float(position) for position, level in enumerate(self.levels)}

    @cached_property
    def _level_of_key(self) -> dict[str, int]:
        positions = {level_key(level): position for position, level in enumerate(self.levels)}
        return positions | {level_key(name): positions[level_key(to)] for name, to in self.aliases}

    @cached_property
    def _level_of_plain_key(self) -> dict[str, int]:
        return by_plain_key(self.levels)

    def _level_of(self, name: str) -> int:
        loose = self._level_of_plain_key.get(plain_key(name), UNSEEN)
        return self._level_of_key.get(level_key(name), loose)

    def _positions(self, text: pa.Array) -> tuple[Array, set[Novelty], Array]:
        level = np.array(
            pc.index_in(text, pa.array(self.levels, pa.string())).fill_null(UNSEEN), float
        )
        level[np.array(text.is_null())] = np.nan
        novelties, is_stray = set[Novelty](), np.zeros(len(text), dtype=bool)
        if self.levels and len(rest := np.flatnonzero(level == UNSEEN)):
            others = text.take(rest).dictionary_encode()
            spellings, spelling_of = others.dictionary.to_pylist(), others.indices.to_numpy()
            positions = np.array(list(map(self._level_of, spellings)))
            had_words = not any(re.match(_NUMBER, name) for name in self.levels)
            is_number = np.array(pc.match_substring_regex(others.dictionary, _NUMBER)) & had_words
            # Where rare levels were pooled, a new one is learned as they were.
            is_new = (positions == UNSEEN) & (is_number | self.has_every_level)
            level[rest], is_stray[rest] = positions[spelling_of], (is_new & is_number)[spelling_of]
            for i in np.flatnonzero(is_new)[:MOST_EXAMPLES]:
                novelties.add(
                    Novelty(self.name, "number" if is_number[i] else "level", spellings[i])
                )
        return level, novelties, is_stray

    def _values(self, column: pa.Array) -> Array:
        """Numbers, or seconds since 1970, with NaN for missing cells."""
        try:
            if column.type == pa.string():
                unknown = as_dates if self.kind == "date" else as_numbers
                spelling = Spelling(self.reading, self.missing_words)
                column = spelling.read(column) if self.reading else unknown(column, spelling.words)
            if self.kind == "date":
                column = pc.divide(
                    column.cast(TIME).cast(pa.int64()).cast(pa.float64(), False), 1e6
                )
            values: Array = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except (ValueError, pa.ArrowNotImplementedError) as error:
            raise ValueError(
                f"Column {self.name!r} held {self.kind}s in fit, but now does not: {error}."
            ) from None
        if np.isinf(values).any():
            raise RowError(
                f"Column {self.name!r} contains infinity, first at row ",
                int(np.argmax(np.isinf(values))),
                ". Replace it with a number or a missing value.",
            )
        return values


def _warn_of_cut(name: str, n_seen: int, n_kept: int, share: float, is_at_limit: bool) -> None:
    remedy = (
        "Raise the encoder's max_categories (--set encoder__max_categories=N) to keep more."
        if is_at_limit
        else "Values that occur once, as in identifiers and free text, teach nothing."
    )
    fate = (
        f"only the {n_kept:,} commonest are told apart. The others, in {share:.0%} of the rows, "
        "count as one"
        if n_kept
        else "it is ignored"
    )
    warn(f"Column {name!r} has {n_seen:,} different values, and {fate}. {remedy}", DataWarning)

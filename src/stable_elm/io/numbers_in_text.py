"""Columns of numbers that a stray word, such as "n.d.", has turned into text."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NUMBER = r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"
FEWEST_NUMBERS = 11  # with fewer different ones, as in "1, 2, 3, more", they may be categories
MOST_WORDS = 10


def is_word(cell: str) -> bool:
    """Text such as "<0.1" or "inf" says something of the value, so it is no mere blank."""
    return not re.search(r"\d|(?i:^\W*inf)", cell)


def stray_words(name: str, column: pa.Array) -> tuple[str, ...] | None:
    """The words in a column of numbers. None if the column holds categories or codes."""
    counts = column.drop_null().value_counts()
    texts, sizes = counts.field("values"), counts.field("counts").to_numpy()
    is_number = np.array(pc.match_substring_regex(texts, NUMBER))
    numbers, others = texts.filter(is_number), texts.filter(~is_number).to_pylist()
    is_mostly_numbers = len(numbers) >= FEWEST_NUMBERS and sizes @ is_number > sizes.sum() / 2
    if not is_mostly_numbers or len(others) > min(MOST_WORDS, len(numbers) / 4):
        return None
    values = pc.utf8_trim_whitespace(numbers).cast(pa.float64()).to_numpy()
    # Whole numbers that were made text on purpose, 007, and 1.10 beside 1.1 are codes.
    is_whole = (values == values.round()).all()
    are_padded = pc.any(pc.match_substring_regex(numbers, r"^0\d")).as_py()
    if are_padded or (not others and (is_whole or len(np.unique(values)) < len(values))):
        return None
    if unclear := [cell for cell in others if not is_word(cell)]:
        if is_whole:  # as in the sizes 28, 30, ... and 32L
            return None
        raise ValueError(
            f"Column {name!r} holds numbers, and also {unclear[0]!r}. Replace that with a number "
            f"or a blank, or pass TableEncoder(use=[{name!r}]) to take the column as categories."
        )
    return tuple(sorted(others))


def without_words(column: pa.Array, words: Collection[str]) -> pa.Array:
    is_stray = pc.is_in(column, pa.array(words, pa.string()))
    return pc.utf8_trim_whitespace(pc.if_else(is_stray, None, column))

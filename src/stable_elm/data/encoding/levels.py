"""What a category is: one rule for every type, spelling and container."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

_WHOLE = re.compile(r"(-?[1-9]\d*)\.0+|-?(0)\.0+")
_LONG_DECIMAL = re.compile(r"-?\d+\.\d{8,}")
_BIN = re.compile(r"(?:[(\[]|\{'left': )([-+.\w]+), ?(?:'right': )?([-+.\w]+)[)\]}]")
_WRAPPED = re.compile(r"b'(.*)'|(\d{4}-\d\d-\d\d)[ T]00:00:00(?:\.0+)?")
_TRUTHS = {"true": "1", "false": "0"}


def level_key(name: str) -> str:
    """Equal for all the names that one value gets, as 1, 1.0, "1.0" and True do.

    A leading zero marks a code, so "01" is not 1.
    """
    if match := _WHOLE.fullmatch(name) or _WRAPPED.fullmatch(name):
        return match[1] or match[2] or ""
    if match := _BIN.fullmatch(name):
        return f"({level_key(match[1])}, {level_key(match[2])})"
    if _LONG_DECIMAL.fullmatch(name) and abs(number := float(name)) < 1e6:
        return str(np.float32(number)) if float(np.float32(number)) == number else name
    return _TRUTHS.get(name.lower(), name)


def loose_key(name: str) -> str:
    """Equal for names that differ only in case or spaces."""
    return level_key("".join(name.casefold().split()))


def plain_key(name: str) -> str:
    """As `loose_key`, but for plain words alone. In a formula or a gene, case has meaning."""
    words = re.split(r"[\s_-]+", name.strip())
    is_plain = all(
        w.isdigit() or (w.isalpha() and w in (w.lower(), w.upper(), w.title())) for w in words
    )
    is_long = (
        any(len(word) > 2 and word.isalpha() for word in words) or name.strip().lower() == "no"
    )
    return loose_key(name) if is_plain and is_long else f" {level_key(name.strip())}"


def by_plain_key(names: Sequence[str]) -> dict[str, int]:
    """Positions of the names. Those that share a key have none."""
    keys = list(map(plain_key, names))
    counts = Counter(keys)
    return {key: position for position, key in enumerate(keys) if counts[key] == 1}


def loose_spellings(name: str) -> list[str]:
    cases = name, name.lower(), name.upper(), name.title(), name.capitalize()
    spelt = (spaced.format(case) for case in cases for spaced in ("{}", "{} ", " {}"))
    return [other for other in spelt if plain_key(other) == plain_key(name)]


def common_spellings(name: str) -> list[str]:
    """Other names of the same level, for an exported model, which can only look names up."""
    key = level_key(name)
    truths = {"1": ["True", "true", "TRUE"], "0": ["False", "false", "FALSE"]}.get(key, [])
    return [other for other in (key, f"{key}.0", *truths) if level_key(other) == key]


def near_twins(labels: Iterable[str]) -> tuple[str, str] | None:
    """Two labels that differ only in case, character width, outer spaces or a closing full stop."""
    first_of: dict[str, str] = {}
    for label in labels:
        folded = unicodedata.normalize("NFKC", label).casefold().strip().rstrip(".")
        if (first := first_of.setdefault(folded, label)) != label:
            return first, label
    return None

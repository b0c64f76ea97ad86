"""What is said of columns: at a fit, and when later rows hold what the fit did not."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from stable_elm._runtime.checks import listing
from stable_elm._runtime.warnings import DataWarning, ExtrapolationWarning, warn
from stable_elm.data.encoding.levels import level_key, near_twins

MOST_EXAMPLES = 4


class Novelty(NamedTuple):
    column: str
    kind: str  # "level", "number" (where words were), "blank", or "value" (where none was)
    example: str = ""


_WHAT = {
    "level": "has categories not seen in training, such as {}",
    "number": "held words in training, but now has numbers, such as {}",
    "blank": "has missing cells, but had none in training",
    "value": "was empty in training, so its values are ignored",
}


def warn_of_novelties(novelties: Iterable[Novelty], is_learning: bool = False) -> None:
    examples = defaultdict(list)
    for column, kind, example in sorted(novelties):
        examples[column, kind].append(example)
    for (column, kind), cells in examples.items():
        message = f"Column {column!r} {_WHAT[kind].format(listing(cells[:MOST_EXAMPLES]))}."
        if is_learning:
            remedy = "fit on rows that include enough of them"
            warn(f"{message} The encoding is frozen, so to learn these, {remedy}.", DataWarning)
        else:
            warn(message, ExtrapolationWarning)


def warn_of_twins(name: str, labels: Iterable[str]) -> None:
    if twins := near_twins(labels):
        warn(
            f"Column {name!r} has labels that look alike, {twins[0]!r} and {twins[1]!r}. They "
            "are kept apart; correct the data if they mean the same.",
            DataWarning,
        )


def warn_of_identifiers(names: Collection[str]) -> None:
    if names:
        warn(
            f"Left out as identifiers, which name rows or show no effect: {listing(names)}. To "
            "keep one, pass encoder=TableEncoder(use=[name]).",
            DataWarning,
        )


def warn_of_merging(name: str, aliases: Mapping[str, str], remedy: str) -> None:
    pairs = [f"{a!r} as {b!r}" for a, b in aliases.items() if level_key(a) != level_key(b)]
    if pairs:
        shown = ", ".join(pairs[:MOST_EXAMPLES]) + " and more" * (len(pairs) > MOST_EXAMPLES)
        warn(f"In column {name!r}, read {shown}. To keep them apart, pass {remedy}.", DataWarning)

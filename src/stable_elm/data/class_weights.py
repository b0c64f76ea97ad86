"""Weights by class, as factors on the rows' own."""

from collections.abc import Mapping
from operator import add
from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Array, pad_columns
from stable_elm._runtime.checks import check_number, listing, suggestion
from stable_elm.data.ingest import Chunk
from stable_elm.data.sources import Source
from stable_elm.data.targets import Labels
from stable_elm.io.frames import row_weights


def check_class_weight(given: Any) -> None:
    if isinstance(given, Mapping):
        for label, weight in given.items():
            check_number(f"class_weight[{label!r}]", weight, "[0, inf)")
    elif not (given is None or (isinstance(given, str) and given == "balanced")):
        raise ValueError(f'class_weight must be None, "balanced" or a dict; got {given!r}.')


def class_totals(source: Source[Chunk], labels: Labels) -> Array:
    """The rows' weight in each one-hot column."""

    def totals(chunk: Chunk, _: int) -> Array:
        one_hot = labels.encode(chunk[1])
        return row_weights(chunk[2], len(one_hot)) @ one_hot

    return np.asarray(source.fold(totals, add, "Counting classes"))


def weighted(source: Source[Chunk], labels: Labels, given: Any, totals: Array) -> Source[Chunk]:
    """With several targets, a row's factors multiply."""
    if isinstance(given, Mapping):
        factors = _stated(labels, given)
    else:
        factors = _balancing(labels, pad_columns(totals, labels.width))

    def reweighted(chunk: Chunk) -> Chunk:
        one_hot = labels.encode(chunk[1])
        row_factors = factors[np.nonzero(one_hot)[1]].reshape(len(one_hot), -1).prod(axis=1)
        return chunk[0], chunk[1], row_factors * row_weights(chunk[2], len(row_factors))

    return source.map(reweighted)


def _balancing(labels: Labels, totals: Array) -> Array:
    """A class that the first batch lacked counts as the rarest that it had."""
    factors = np.ones(labels.width)
    for columns in map(list, labels.columns):
        known = (class_totals := totals[columns])[class_totals > 0]
        if len(known):
            factors[columns] = known.mean() / np.maximum(class_totals, known.min())
    return factors


def _stated(labels: Labels, given: Mapping[Any, float]) -> Array:
    classes = [label for of_target in labels.classes for label in of_target.tolist()]
    unknown = [label for label in given if label not in classes]
    if unknown and any(
        label not in given for label in classes
    ):  # else it may come in a later batch
        raise ValueError(
            f"class_weight names {listing(unknown)}, but the classes are {listing(classes)}."
            f"{suggestion(str(unknown[0]), map(str, classes))}"
        )
    factors = np.empty(labels.width)
    factors[labels.order] = [given.get(label, 1.0) for label in classes]
    return factors

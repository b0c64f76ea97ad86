"""Where a model fails: its scores within each segment of the rows, such as a site or a year.

One overall score hides a model that is good for most rows and far off for a few, or that drifts.
So the rows are split by a column. Each label is a segment. Numbers and dates with many values are
cut at their quantiles, into stretches of about as many rows.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array
from stable_elm.evaluation.validate.events import Costs, Events
from stable_elm.evaluation.validate.outcomes import Outcome
from stable_elm.io.columns import TIME, as_text, level_name, plain, value_numbers

_MOST_SEGMENTS, _MOST_STRETCHES = 30, 8
_ROWS_IN_A_STRETCH = 20  # with fewer, a score is mostly chance


@dataclass(frozen=True)
class Segments:
    column: str
    members: dict[str, Array]  # by label, the positions of its rows
    is_time: bool
    is_selected: bool  # so that chance alone makes those shown look bad

    @classmethod
    def of(cls, name: str, values: pa.Array, outcome: Outcome, is_time: bool = False) -> Self:
        """Of too many labels, those that hold most of the ``outcome``'s error are kept apart."""
        if not pa.types.is_integer(values.type):  # as floats, long keys would merge
            values = as_text(values) if pa.types.is_boolean(values.type) else plain(values)
        is_time |= values.type == TIME
        is_blank = values.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
        known = values.filter(~is_blank)
        levels = known.unique().sort() if len(known) else known
        ranks = value_numbers(known)
        if values.type == pa.string():
            labels, numbers = _worst_labels(levels.to_pylist(), ranks, outcome.misses[~is_blank])
        elif len(levels) > _MOST_SEGMENTS or (is_time and len(levels) > _MOST_STRETCHES):
            labels, numbers = _stretches(levels, ranks)
        else:
            labels, numbers = _spelt(levels.to_pylist()), ranks
        rows = np.flatnonzero(~is_blank)
        members = {label: rows[numbers == k] for k, label in enumerate(labels)}
        if is_blank.any():
            members["(blank)"] = np.flatnonzero(is_blank)
        return cls(name, members, is_time, values.type == pa.string() and len(labels) < len(levels))

    @property
    def title(self) -> str:
        if self.is_time:
            return f"Over time, by {self.column!r}"
        return f"By {self.column!r}" + ", for the labels with most error" * self.is_selected

    def rows(self, outcomes: list[Outcome], costs: Costs | None) -> list[dict[str, Any]]:
        """For each target, a row of scores for each segment that has any weight."""
        rows = []
        for outcome in outcomes:
            events = Events.of(outcome, bool(costs))
            for label, at in self.members.items():
                if outcome.weights is None or outcome.weights[at].any():
                    row = {"target": outcome.target, "segment": label, "rows": len(at)}
                    if events:
                        part = events.take(at)
                        row |= {"events": part.amount(part.n_events)} | part.scores(costs)
                    rows.append(row | outcome.take(at).errors())
        return rows


def _worst_labels(labels: list[str], ranks: Array, misses: Array) -> tuple[list[str], Array]:
    if len(labels) <= _MOST_SEGMENTS:
        return labels, ranks
    worst = np.argsort(-np.bincount(ranks, misses), kind="stable")[: _MOST_SEGMENTS - 1]
    numbers = np.full(len(labels), len(worst))
    numbers[worst] = np.arange(len(worst))
    return [*(labels[k] for k in worst), f"({len(labels) - len(worst):,} others)"], numbers[ranks]


def _stretches(levels: pa.Array, ranks: Array) -> tuple[list[str], Array]:
    """Equal values stay together. One that fills a stretch, as 0 may, is a segment by itself."""
    n = int(np.clip(len(ranks) // _ROWS_IN_A_STRETCH, 1, _MOST_STRETCHES))
    edges = np.sort(ranks)[len(ranks) * np.arange(n) // n]
    common = edges[1:][np.diff(edges) == 0]
    firsts = np.union1d(edges, common[common < len(levels) - 1] + 1)
    lasts = np.r_[firsts[1:], len(levels)] - 1
    ends = _spelt(levels.take(np.r_[firsts, lasts]).to_pylist())
    pairs = zip(ends[: len(firsts)], ends[len(firsts) :], strict=True)
    labels = [first if first == last else f"{first} to {last}" for first, last in pairs]
    return labels, np.searchsorted(firsts, ranks, side="right") - 1


def _brief(number: float) -> str:
    if abs(number) >= 2**53:  # its last digits are not the file's
        return f"{number:.4g}"
    return level_name(number if number % 1 == 0 else float(f"{number:.4g}"))


def _spelt(values: list[Any]) -> list[str]:
    """As briefly as tells them apart."""
    whole = [level_name(value) for value in values]
    if all(isinstance(value, float) for value in values):
        brief = list(map(_brief, values))
    else:
        brief = [text.partition(" ")[0] for text in whole]  # of a date, the day
    return brief if len(set(brief)) == len(set(whole)) else whole

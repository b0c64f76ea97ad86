"""A rare class as events: how many are found, at how many false alarms, and at what cost."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.text import cell

_RARE = 0.25  # of the rows
_THRESHOLDS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7)


@dataclass(frozen=True)
class Costs:
    miss: float
    alarm: float

    @property
    def threshold(self) -> float:
        """A row is worth flagging where p · miss > (1 - p) · alarm."""
        return self.alarm / (self.miss + self.alarm)

    @classmethod
    def implied_by(cls, threshold: float | None) -> Self:
        """In false alarms."""
        return cls(1 / (threshold or 0.5) - 1, 1.0)


@dataclass(frozen=True)
class Events:
    label: Any
    happened: Array
    is_flagged: Array
    chances: Array
    weights: Array
    is_weighted: bool

    @classmethod
    def of(cls, outcome: Any, is_asked: bool = False) -> Self | None:
        """For two classes, of which one is rare or has a threshold."""
        if len(getattr(outcome, "chances", ())) != 2:
            return None
        if outcome.event is None and len(np.unique(outcome.truth)) != 2:
            return None
        label = outcome.rare_class
        weights = np.ones(len(outcome.truth)) if outcome.weights is None else outcome.weights
        flags = outcome.truth == label, outcome.predicted == label
        events = cls(label, *flags, outcome.chances_of(label), weights, outcome.weights is not None)
        return events if is_asked or np.average(flags[0], weights=weights) < _RARE else None

    @property
    def n_events(self) -> float:
        return float(self.weights @ self.happened)

    def take(self, at: Array) -> Self:
        names = "happened", "is_flagged", "chances", "weights"
        return replace(self, **{name: getattr(self, name)[at] for name in names})

    def scaled_to(self, other: "Events") -> Self:
        """With as many events and other rows, so that counts on a sample compare with theirs."""
        own, wanted = (np.bincount(e.happened, e.weights, minlength=2) for e in (self, other))
        factors = wanted / np.where(own > 0, own, 1)
        return replace(self, weights=self.weights * factors[self.happened.astype(int)])

    def counts(self, is_flagged: Array) -> tuple[float, float, float]:
        """Events found, events missed and false alarms."""
        kinds = self.happened & is_flagged, self.happened & ~is_flagged, ~self.happened & is_flagged
        found, missed, false = (float(self.weights @ kind) for kind in kinds)
        return found, missed, false

    def cost(self, is_flagged: Array, costs: Costs) -> float:
        _, missed, false = self.counts(is_flagged)
        return costs.miss * missed + costs.alarm * false

    def amount(self, weight: float) -> float:
        """A count of rows, unless they have weights that are not whole."""
        return weight if self.is_weighted and np.any(self.weights % 1) else round(weight)

    def scores(self, costs: Costs | None) -> dict[str, float]:
        found, _, false = map(self.amount, self.counts(self.is_flagged))
        scores = {"found": found, "false_alarms": false}
        return scores | ({"cost": self.cost(self.is_flagged, costs)} if costs else {})

    def in_words(self, costs: Costs | None) -> str:
        found, missed, false = self.counts(self.is_flagged)
        amounts = found, found + missed, false, float(self.weights @ ~self.happened)
        hits, events, alarms, others = (cell("cost", float(self.amount(n))) for n in amounts)
        opening = "Counting each row by its weight, it" if self.is_weighted else "It"
        text = (
            f"{opening} finds {hits} of the {events} rows of {self.label!r}, with {alarms} false "
            f"alarms among the {others} others."
        )
        if costs is None:
            return text
        everything = np.ones(len(self.weights), bool)
        choices = self.is_flagged, ~everything, everything
        own, none, every = (cell("cost", self.cost(is_flagged, costs)) for is_flagged in choices)
        return (
            f"{text} At {costs.miss:g} a miss and {costs.alarm:g} a false alarm, that costs "
            f"{own}, against {none} for flagging none and {every} for flagging all."
        )

    def table(self, costs: Costs) -> list[dict[str, Any]]:
        rows, others = [], [t for t in _THRESHOLDS if not np.isclose(t, costs.threshold, 1e-3)]
        for threshold in sorted([*others, costs.threshold]):
            found, missed, false = self.counts(is_flagged := self.chances > threshold)
            rows.append(
                {
                    "threshold": threshold,
                    "flagged": self.amount(found + false),
                    "precision": found / (found + false) if found + false else None,
                    "recall": found / (found + missed) if found + missed else None,
                    "cost": self.cost(is_flagged, costs),
                }
            )
        return rows

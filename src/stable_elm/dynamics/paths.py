"""What an engineer knows of the paths from the inputs to the outputs, before any test."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stable_elm._runtime.checks import check_integer, listing
from stable_elm.dynamics.records.record import Channels

FACTS = ("zero", "positive", "negative", "integrating", "first_order")
_MOST_DEAD_TIME = 5000
_AT_ODDS = ({"positive", "negative"}, {"integrating", "first_order"})


@dataclass(frozen=True)
class PathPrior:
    """Of one output and one input."""

    facts: frozenset[str] = frozenset()
    max_dead_time: int | None = None
    is_instant: bool = False  # whether the input may act within its own sample

    @property
    def sign(self) -> int:
        return ("positive" in self.facts) - ("negative" in self.facts)


def stated_paths(paths: Any, max_dead_time: Any, channels: Channels) -> list[list[PathPrior]]:
    """For each output, and within that for each input."""
    if max_dead_time is not None:
        check_integer("max_dead_time", max_dead_time, 0, most=_MOST_DEAD_TIME)
    paths = {} if paths is None else paths
    if not isinstance(paths, Mapping) or not all(
        isinstance(pair, tuple) and len(pair) == 2 for pair in paths
    ):
        raise ValueError(f"paths must be like {{('output', 'input'): 'zero'}}; got {paths!r}.")
    priors = [
        [PathPrior(max_dead_time=max_dead_time)] * channels.n_inputs for _ in channels.output_labels
    ]
    for (output, source), said in paths.items():
        facts = frozenset(map(str, said if isinstance(said, list | tuple | set) else [said]))
        if unknown := facts.difference(FACTS):
            raise ValueError(f"A path is one of {listing(FACTS)}; got {listing(sorted(unknown))}.")
        if ("zero" in facts and len(facts) > 1) or any(pair <= facts for pair in _AT_ODDS):
            raise ValueError(f"The path {output}:{source} cannot be {' and '.join(sorted(facts))}.")
        i = _position(output, channels.output_labels, "output")
        priors[i][_position(source, channels.input_labels, "input")] = PathPrior(
            facts, max_dead_time
        )
    return priors


def _position(name: Any, labels: list[str], role: str) -> int:
    if name in labels:
        return labels.index(name)
    if name in range(len(labels)):
        return int(name)
    raise ValueError(f"paths names {name!r} as an {role}, but the {role}s are {listing(labels)}.")

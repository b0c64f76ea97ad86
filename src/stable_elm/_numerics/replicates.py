"""Rows with equal inputs, merged for solvers whose cost is cubic in the rows.

Under Gaussian noise, k measurements at one input tell as much of the function as their mean does
with k times the weight. Their scatter about that mean tells of the noise alone. So a dense solver
works on the means, and adds the scatter when it estimates the noise. That is exact, and it removes
the equal rows that would make a kernel matrix singular.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.fingerprints import fingerprints, position_keys
from stable_elm._numerics.observations import Observations, input_combinations, observations_per_row


@dataclass(frozen=True)
class Replicates:
    """Distinct inputs with their mean targets, and what the merging leaves over."""

    means: Rows
    members: Rows  # the distinct (input, target) rows
    group_of_member: Array
    scatter: Array  # (groups, targets): weighted squares about each group's mean
    counts: Array  # observations of each member

    @classmethod
    def of(cls, rows: Rows) -> Self:
        members = rows.distinct()
        is_first = np.r_[True, (members.X[1:] != members.X[:-1]).any(axis=1)]
        starts, group = np.flatnonzero(is_first), np.cumsum(is_first) - 1
        weights = np.add.reduceat(members.weights, starts)
        column = members.weights[:, None]
        offsets = members.Y - members.Y[starts][group]  # exactly zero in a group that agrees
        mean_offsets = np.add.reduceat(column * offsets, starts) / weights[:, None]
        return cls(
            Rows(members.X[starts], members.Y[starts] + mean_offsets, weights),
            members,
            group,
            np.add.reduceat(column * (offsets - mean_offsets[group]) ** 2, starts),
            _counts(members),
        )

    def with_new_inputs(self, rows: Rows, fade: float) -> Self:
        """Each of ``rows`` becomes a group of its own."""
        new = np.arange(len(self.means), len(self.means) + len(rows))
        return type(self)(
            self.means.faded(fade).joined(rows),
            self.members.faded(fade).joined(rows),
            np.concatenate([self.group_of_member, new]),
            np.concatenate([self.scatter * fade, np.zeros_like(rows.Y)]),
            np.concatenate([self.counts, np.ones(len(rows))]),
        )

    @property
    def repeats(self) -> Array:
        """Observations beyond the first in each group: those that measure the noise directly."""
        return np.bincount(self.group_of_member, self.counts) - 1

    @property
    def observations(self) -> Observations:
        return Observations(self.counts, self.members.weights / self.counts)

    def unweighted(self) -> Rows:
        """The members as evidence on the function and the noise, which weights do not change.

        Rows of slight weight are thinned out, so that a weight near 0 acts like 0.
        """
        kept = position_keys(2**44, len(self.counts)) / 2**64 < self.observations.presence
        return Rows(self.members.X, self.members.Y, self.counts, self.counts)[kept]


def _counts(members: Rows) -> Array:
    if members.weights.max() <= 1 and members.n_copies.max() == 1:
        return np.ones(len(members))
    hashes, combinations = fingerprints(members.X, members.Y), input_combinations(members.X)
    return observations_per_row(hashes, members.weights, members.n_copies, combinations)

"""Blanks in a series, which is filled in with its season in mind."""

from dataclasses import replace

import numpy as np

from stable_elm._runtime.warnings import DataWarning, suppress_warnings
from stable_elm.narx.gaps import LONGEST_BRIDGED, bridged, pieces, runs_of
from stable_elm.narx.records import Channels, Record
from stable_elm.narx.series.members import fewest_samples
from stable_elm.narx.series.seasons import found_season, season_means

_MOST_MISSING = 0.3


def season_of(records: list[Record], channels: Channels) -> int:
    with suppress_warnings(DataWarning):
        parts = [part for own in records for part in pieces(filled(own, 1, channels))]
    return found_season(max(parts, key=lambda own: len(own.y))) if parts else 1


def filled(record: Record, season: int, channels: Channels) -> Record:
    if not np.isnan(record.y).any():
        return record
    known = np.flatnonzero(~np.isnan(record.y).all(axis=1))
    if (
        len(known)
        and (share := np.isnan(record.y[known[0] : known[-1] + 1]).mean()) > _MOST_MISSING
    ):
        raise ValueError(
            f"{share:.0%} of y is NaN, too much to fill in. Resample the series to the times at "
            "which it was measured."
        )
    pattern = season_means(record.y, season)
    # A forecast starts after the last split, so a gap near the end is filled whatever its length.
    gaps = runs_of(np.isnan(record.y[: known[-1] + 1 if len(known) else 0].sum(axis=1)))
    late = gaps[gaps[:, 1] > len(record.y) - 2 * fewest_samples(season)]
    longest = int(np.diff(late).max(initial=LONGEST_BRIDGED))
    guessed = bridged(record.y - pattern, channels.output_labels, longest=longest) + pattern
    return replace(record, y=np.where(np.isnan(record.y), guessed, record.y))

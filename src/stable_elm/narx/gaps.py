"""Missing samples: short gaps are bridged, and long ones split a record."""

from collections.abc import Sequence

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.repeats import run_lengths
from stable_elm._runtime.checks import listing
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.narx.records import Channels, Record

LONGEST_BRIDGED = 5
_LONG_STRETCH, _SHORTEST_PIECE = 100, 10
_MOSTLY = 0.8


def runs_of(flags: Array) -> Array:
    """A row of start and stop for each run of True."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def bridged(
    signal: Array, labels: Sequence[str], holds_ends: bool = False, longest: int = LONGEST_BRIDGED
) -> Array:
    """With straight lines across the short gaps. Those at the ends stay, unless ``holds_ends``."""
    if not (is_missing := np.isnan(signal)).any():
        return signal
    signal, times = signal.copy(), np.arange(len(signal))
    for column, own in zip(signal.T, is_missing.T, strict=True):
        is_short = np.zeros(len(own), bool)
        for start, stop in runs_of(own):
            is_inner = start > 0 and stop < len(own)
            is_short[start:stop] = stop - start <= longest and (holds_ends or is_inner)
        if not own.all():
            column[is_short] = np.interp(times[is_short], times[~own], column[~own])
    if (is_filled := is_missing & ~np.isnan(signal)).any():
        warn(
            f"Bridged {np.count_nonzero(is_filled):,} missing samples of "
            f"{flagged(is_filled, labels)}, in gaps of at most {longest}.",
            DataWarning,
        )
    return signal


def flagged(flags: Array, labels: Sequence[str]) -> str:
    return listing(label for label, own in zip(labels, flags.T, strict=True) if own.any())


def _is_whole(signal: Array) -> Array:
    return np.asarray(~np.isnan(signal).any(axis=1))


def unbroken(signal: Array) -> Array:
    """At each sample, how many in a row, up to and including it, have every channel."""
    is_whole = _is_whole(signal)
    return run_lengths(is_whole[:, None])[:, 0] * is_whole


def pieces(record: Record) -> list[Record]:
    """The stretches that have every signal."""
    if not record.has_gaps:
        return [record]
    is_whole = _is_whole(record.signals)
    return [record.part(int(start), int(stop)) for start, stop in runs_of(is_whole)]


def check_measured(records: list[Record], channels: Channels) -> None:
    is_missing = np.isnan(np.vstack([own.signals for own in records]))
    if len(is_missing) and (is_empty := is_missing.all(axis=0)).any():
        raise ValueError(
            f"{flagged(is_empty[None], channels.labels)} has no value at all: every one is NaN."
        )


def is_seldom_measured(records: list[Record]) -> bool:
    """Whether the outputs' blanks leave too few long stretches to learn their own dynamics from."""
    is_known = [_is_whole(own.y) for own in records]
    lengths = np.concatenate([np.diff(runs_of(own))[:, 0] for own in is_known])
    if sum(lengths) == sum(map(len, is_known)):
        return False
    is_long = lengths >= min(_LONG_STRETCH, max(map(len, is_known)) / 4)
    return not lengths[is_long].sum() > _MOSTLY * lengths.sum()


def split_at_gaps(records: list[Record], channels: Channels) -> list[Record]:
    if not any(own.has_gaps for own in records):
        return records
    kept = [
        part
        for own in records
        for part in pieces(own)
        if part is own or len(part.y) >= _SHORTEST_PIECE
    ]
    is_missing = np.isnan(np.vstack([own.signals for own in records]))
    names = flagged(is_missing, channels.labels)
    if not kept:
        raise ValueError(f"The gaps in {names} leave no {_SHORTEST_PIECE} whole samples in a row.")
    warn(
        f"Gaps in {names} split the record: {sum(len(own.y) for own in kept):,} of its "
        f"{len(is_missing):,} samples are learned, in {len(kept)} stretch(es).",
        DataWarning,
    )
    return kept


def warn_of_held_outputs(records: list[Record], channels: Channels) -> None:
    """A historian often repeats the last laboratory value until the next one comes."""
    if not channels.n_inputs:
        return
    u, y = (np.vstack([getattr(own, name) for own in records]) for name in "uy")
    held, still = (np.mean(own[1:] == own[:-1], axis=0) for own in (y, u))
    for label, column, share in zip(channels.output_labels, y.T, held, strict=True):
        # A coarse instrument repeats too, but it comes back to the same few values.
        is_fresh = len(np.unique(column)) > max(0.5 * (1 - share) * len(column), 10)
        if share > 0.7 and is_fresh and still.min() < 0.5:
            warn(
                f"{label!r} repeats its last value in {share:.0%} of the samples. If those were "
                "not measured, make them blank (NaN), which gives a soft sensor.",
                DataWarning,
            )

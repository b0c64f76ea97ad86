"""The one door for records: what becomes of their gaps and outliers, by a model's policy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stable_elm._data.tails import stand_apart
from stable_elm._numerics.arrays import Array
from stable_elm._numerics.repeats import run_lengths
from stable_elm._runtime.checks import listing
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.dynamics.records import Channels, Record
from stable_elm.dynamics.seasonal.seasons import fewest_samples, season_means

LONGEST_BRIDGED = 5
_LONG_STRETCH, _SHORTEST_PIECE = 100, 10
_MOSTLY = 0.8


_MOST_FILLED = 0.3


@dataclass(frozen=True)
class GapPolicy:
    bridges_inputs: bool = False  # across short gaps; without this, a gap is refused
    takes_missing_outputs: bool = False
    has_sparse_outputs: bool = False  # each is a laboratory's value, and may be a gross error
    season: int = 0  # by which missing outputs are filled in; 0 fills none
    splits: bool = False  # at the gaps that are left


REFUSE = GapPolicy()
BRIDGE = GapPolicy(bridges_inputs=True, takes_missing_outputs=True)
SPARSE = replace(BRIDGE, has_sparse_outputs=True)


def prepare(
    records: list[Record], channels: Channels, policy: GapPolicy, n_past: int = 0
) -> list[Record]:
    """Messages number the samples from the first after ``n_past``."""
    if not policy.takes_missing_outputs:
        for record in records:
            _refuse_gaps(record.y[n_past:], "y", channels.output_labels)
    records = [
        replace(record, u=prepare_inputs(record.u, channels, policy, n_past)) for record in records
    ]
    if policy.has_sparse_outputs:
        records = _without_outliers(records, channels, n_past)
    if policy.season:
        records = [_filled(record, policy.season, channels) for record in records]
    return _split_at_gaps(records, channels) if policy.splits else records


def prepare_inputs(
    u: Array, channels: Channels, policy: GapPolicy, n_past: int = 0, holds_ends: bool = False
) -> Array:
    if not policy.bridges_inputs:
        _refuse_gaps(u[n_past:], "u", channels.input_labels)
    return bridged(u, channels.input_labels, holds_ends)


def _refuse_gaps(signal: Array, role: str, labels: Sequence[str]) -> None:
    for sample, channel in np.argwhere(np.isnan(signal))[:1]:
        raise ValueError(
            f"{role} is NaN at sample {sample} of {labels[channel]!r}. This model cannot have "
            "gaps: fill them, or split the record there. identify takes them, and makes a soft "
            "sensor if y is seldom measured."
        )


def _without_outliers(records: list[Record], channels: Channels, n_past: int) -> list[Record]:
    is_missing = np.isnan(y := np.vstack([record.y for record in records]))
    if (is_partial := is_missing.any(axis=1) & ~is_missing.all(axis=1)).any():
        raise ValueError(
            f"Sample {np.argmax(is_partial) - n_past} has some outputs but lacks "
            f"{flagged(is_missing[is_partial][:1], channels.output_labels)}. Identify one sensor "
            "for each output that is measured at its own times."
        )
    times = np.flatnonzero(~is_missing[:, 0])
    if len(outliers := times[np.any(list(map(stand_apart, y[times].T)), axis=0)]):
        warn(
            f"Left out the outputs at samples {listing((outliers - n_past).tolist())}, which look "
            f"like gross errors: {listing(y[outliers].ravel().tolist())}. Check them.",
            DataWarning,
        )
        y[outliers] = np.nan
    parts = np.split(y, np.cumsum([len(record.y) for record in records])[:-1])
    return [replace(record, y=part) for record, part in zip(records, parts, strict=True)]


def _filled(record: Record, season: int, channels: Channels) -> Record:
    if not np.isnan(record.y).any():
        return record
    known = np.flatnonzero(~np.isnan(record.y).all(axis=1))
    inner = record.y[known[0] : known[-1] + 1] if len(known) else np.zeros(1)
    if (share := np.isnan(inner).mean()) > _MOST_FILLED:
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
    for column, is_gap in zip(signal.T, is_missing.T, strict=True):
        is_short = np.zeros(len(is_gap), bool)
        for start, stop in runs_of(is_gap):
            is_inner = start > 0 and stop < len(is_gap)
            is_short[start:stop] = stop - start <= longest and (holds_ends or is_inner)
        if not is_gap.all():
            column[is_short] = np.interp(times[is_short], times[~is_gap], column[~is_gap])
    if (is_filled := is_missing & ~np.isnan(signal)).any():
        warn(
            f"Bridged {np.count_nonzero(is_filled):,} missing samples of "
            f"{flagged(is_filled, labels)}, in gaps of at most {longest}.",
            DataWarning,
        )
    return signal


def flagged(flags: Array, labels: Sequence[str]) -> str:
    return listing(
        label for label, is_flagged in zip(labels, flags.T, strict=True) if is_flagged.any()
    )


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
    is_missing = np.isnan(np.vstack([record.signals for record in records]))
    if len(is_missing) and (is_empty := is_missing.all(axis=0)).any():
        raise ValueError(
            f"{flagged(is_empty[None], channels.labels)} has no value at all: every one is NaN."
        )


def is_seldom_measured(records: list[Record]) -> bool:
    """Whether the outputs' blanks leave too few long stretches to learn their own dynamics from."""
    is_known = [_is_whole(record.y) for record in records]
    lengths = np.concatenate([np.diff(runs_of(is_at_hand))[:, 0] for is_at_hand in is_known])
    if sum(lengths) == sum(map(len, is_known)):
        return False
    is_long = lengths >= min(_LONG_STRETCH, max(map(len, is_known)) / 4)
    return not lengths[is_long].sum() > _MOSTLY * lengths.sum()


def _split_at_gaps(records: list[Record], channels: Channels) -> list[Record]:
    if not any(record.has_gaps for record in records):
        return records
    kept = [
        part
        for record in records
        for part in pieces(record)
        if part is record or len(part.y) >= _SHORTEST_PIECE
    ]
    is_missing = np.isnan(np.vstack([record.signals for record in records]))
    names = flagged(is_missing, channels.labels)
    if not kept:
        raise ValueError(f"The gaps in {names} leave no {_SHORTEST_PIECE} whole samples in a row.")
    warn(
        f"Gaps in {names} split the record: {sum(len(part.y) for part in kept):,} of its "
        f"{len(is_missing):,} samples are learned, in {len(kept)} stretch(es).",
        DataWarning,
    )
    return kept


def warn_of_held_outputs(records: list[Record], channels: Channels) -> None:
    """A historian often repeats the last laboratory value until the next one comes."""
    if not channels.n_inputs:
        return
    u, y = (np.vstack([getattr(record, name) for record in records]) for name in "uy")
    held, still = (np.mean(signal[1:] == signal[:-1], axis=0) for signal in (y, u))
    for label, column, share in zip(channels.output_labels, y.T, held, strict=True):
        # A coarse instrument repeats too, but it comes back to the same few values.
        is_fresh = len(np.unique(column)) > max(0.5 * (1 - share) * len(column), 10)
        if share > 0.7 and is_fresh and still.min() < 0.5:
            warn(
                f"{label!r} repeats its last value in {share:.0%} of the samples. If those were "
                "not measured, make them blank (NaN), which gives a soft sensor.",
                DataWarning,
            )

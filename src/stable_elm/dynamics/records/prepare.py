"""The one door for records: what becomes of their gaps and outliers, by a model's policy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import listing
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.data.domain.repeats import run_lengths
from stable_elm.data.outliers.univariate import (
    LEAST_INPUT_RATIO,
    LEAST_TARGET_RATIO,
    MOST_OUTLIERS,
    REMEDY,
    beyond_gap,
    outliers_among,
)
from stable_elm.dynamics.records.record import Channels, Record, longest
from stable_elm.dynamics.records.rival_readings import catches_up, is_answered

LONGEST_BRIDGED = 5
_LONG_STRETCH, _SHORTEST_WORTH_A_SPLIT, _SHORTEST_PIECE = 100, 150, 10
_MOSTLY = 0.8
_MOST_FILLED = 0.3
_MOST_GROSS_SHARE = 0.05
_MOSTLY_HELD = 0.7
FEWEST_ROWS = 8  # of a regression on a series, once its first season has gone into the lags


@dataclass(frozen=True)
class GapPolicy:
    bridges_inputs: bool = False  # across short gaps; without this, a gap is refused
    takes_missing_outputs: bool = False
    has_sparse_outputs: bool = False  # each is a laboratory's value, and may be a gross error
    bridges_outputs: bool = False  # where a split at each gap would leave only short stretches
    season: int = 0  # by which missing outputs are filled in; 0 fills none
    splits: bool = False  # at the gaps that are left


REFUSE = GapPolicy()
BRIDGE = GapPolicy(bridges_inputs=True, takes_missing_outputs=True)
SPARSE = replace(BRIDGE, has_sparse_outputs=True)
SPLIT = replace(BRIDGE, bridges_outputs=True, splits=True)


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
        _refuse_partial_samples(records, channels, n_past)
    if policy.season:
        records = [_filled(record, policy.season, channels) for record in records]
    elif policy.bridges_outputs and not _has_long_stretches(records, _SHORTEST_WORTH_A_SPLIT):
        records = [replace(r, y=bridged(r.y, channels.output_labels)) for r in records]
    return _split_at_gaps(records, channels) if policy.splits else records


def without_codes(
    signals: Array, labels: Sequence[str], n_outputs: int, known: Array | None = None
) -> Array:
    """[y | u] with a gap for each value that cannot be a measurement, by the table models' screen.

    An input's far value may be a pulse, so it counts only if it is spelled as a code and no output
    answers it. A laboratory's counts only if it is spelled so, since it is judged by a rule for few
    values. ``known`` holds values learned before.
    """
    signals, bad = signals.copy(), {}
    for j, (label, column) in enumerate(zip(labels, signals.T, strict=True)):
        distinct = np.union1d(column[~np.isnan(column)], () if known is None else known[:, j])
        codes, outliers = outliers_among(distinct, len(distinct), LEAST_INPUT_RATIO)
        is_dense_output = j < n_outputs and np.isnan(column).mean() < 0.5
        values = np.r_[codes, outliers] if is_dense_output else codes
        if j >= n_outputs:
            values = values[
                [not is_answered(column, code, signals[:, :n_outputs]) for code in values]
            ]
        if len(values):
            column[np.isin(column, values)], bad[label] = np.nan, values.tolist()
    if bad:
        described = "; ".join(f"{listing(values)} in {label!r}" for label, values in bad.items())
        warn(f"Values far from all the others count as gaps: {described}. {REMEDY}", DataWarning)
    return signals


def screened(
    records: list[Record],
    channels: Channels,
    known: Array | None = None,
    policy: GapPolicy = REFUSE,
) -> list[Record]:
    """With gaps for codes, and for a laboratory's gross errors.

    ``known`` holds [y | u] that were learned before, among which the records' are judged.
    """
    k, cuts = channels.n_outputs, np.cumsum([len(record.y) for record in records])[:-1]
    signals = np.vstack([record.signals for record in records])
    signals = without_codes(signals, channels.labels, k, known)
    if policy.has_sparse_outputs:
        _drop_gross_errors(signals[:, :k], (signals[:0] if known is None else known)[:, :k])
    pairs = zip(records, np.split(signals, cuts), strict=True)
    return [replace(record, y=part[:, :k].copy(), u=part[:, k:].copy()) for record, part in pairs]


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


def _refuse_partial_samples(records: list[Record], channels: Channels, n_past: int) -> None:
    is_missing = np.isnan(np.vstack([record.y for record in records]))
    if (is_partial := is_missing.any(axis=1) & ~is_missing.all(axis=1)).any():
        raise ValueError(
            f"Sample {np.argmax(is_partial) - n_past} has some outputs but lacks "
            f"{flagged(is_missing[is_partial][:1], channels.output_labels)}. Identify one sensor "
            "for each output that is measured at its own times."
        )


def _drop_gross_errors(y: Array, known: Array) -> None:
    """Of a laboratory's values, which are few enough for one slip to spoil a model."""
    times = np.flatnonzero(~np.isnan(y).any(axis=1))
    values = np.vstack([y[times], known])
    if not len(times):
        return
    most = max(int(_MOST_GROSS_SHARE * len(values)), MOST_OUTLIERS)
    sizes = np.abs(values - np.median(values, axis=0)).T
    is_apart = np.any([beyond_gap(column, most, LEAST_TARGET_RATIO) for column in sizes], axis=0)
    if len(outliers := times[is_apart[: len(times)]]):
        warn(
            f"Left out the outputs at samples {listing(outliers.tolist())}, which look "
            f"like gross errors: {listing(y[outliers].ravel().tolist())}. {REMEDY}",
            DataWarning,
        )
        y[outliers] = np.nan


def _filled(record: Record, season: int, channels: Channels) -> Record:
    if not np.isnan(record.y).any():
        return record
    known = np.flatnonzero(~np.isnan(record.y).all(axis=1))
    inner = record.y[known[0] : known[-1] + 1] if len(known) else np.zeros(1)
    share = np.isnan(inner).mean()  # a long gap between long stretches is split at, not filled
    if share > _MOST_FILLED and not _has_long_stretches([record], _LONG_STRETCH):
        raise ValueError(
            f"{share:.0%} of y is NaN, too much to fill in. Resample the series to the times at "
            "which it was measured."
        )
    pattern = season_means(record.y, season)
    # A forecast starts after the last split, so a gap near the end is filled whatever its length.
    gaps = runs_of(np.isnan(record.y[: known[-1] + 1 if len(known) else 0].sum(axis=1)))
    late = gaps[gaps[:, 1] > len(record.y) - 2 * fewest_samples(season)]
    most = int(np.diff(late).max(initial=LONGEST_BRIDGED))
    guessed = bridged(record.y - pattern, channels.output_labels, most=most) + pattern
    return replace(record, y=np.where(np.isnan(record.y), guessed, record.y))


def runs_of(flags: Array) -> Array:
    """A row of start and stop for each run of True."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def bridged(
    signal: Array, labels: Sequence[str], holds_ends: bool = False, most: int = LONGEST_BRIDGED
) -> Array:
    """With straight lines across the short gaps. Those at the ends stay, unless ``holds_ends``."""
    if not (is_missing := np.isnan(signal)).any():
        return signal
    signal, times = signal.copy(), np.arange(len(signal))
    for column, is_gap in zip(signal.T, is_missing.T, strict=True):
        is_short = np.zeros(len(is_gap), bool)
        for start, stop in runs_of(is_gap):
            is_inner = start > 0 and stop < len(is_gap)
            is_short[start:stop] = stop - start <= most and (holds_ends or is_inner)
        if not is_gap.all():
            column[is_short] = np.interp(times[is_short], times[~is_gap], column[~is_gap])
    if (is_filled := is_missing & ~np.isnan(signal)).any():
        warn(
            f"Bridged {np.count_nonzero(is_filled):,} missing samples of "
            f"{flagged(is_filled, labels)}, in gaps of at most {most}.",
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
    rows = np.vstack([record.signals for record in records])
    is_logged = ~np.isnan(rows).all(axis=1)  # a shutdown is a gap in every signal
    if _is_whole(rows[:, : records[0].y.shape[1]]).sum() >= _MOSTLY * is_logged.sum():
        return False
    return not _has_long_stretches(records, min(_LONG_STRETCH, len(longest(records).y) / 4))


def _has_long_stretches(records: list[Record], least: float) -> bool:
    """Whether most measured outputs lie in runs of this length."""
    lengths = np.concatenate([np.diff(runs_of(_is_whole(record.y)))[:, 0] for record in records])
    return bool(lengths[lengths >= least].sum() > _MOSTLY * lengths.sum())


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


def without_held_outputs(
    records: list[Record], channels: Channels, is_sensor: bool
) -> list[Record]:
    """A historian often repeats the last laboratory value until the next. The repeats become NaN.

    Unless the user said that the model ``is_sensor``, the inputs must move far more often.
    """
    u, y = (np.vstack([getattr(record, name) for record in records]) for name in "uy")
    if not channels.n_inputs or len(y) < 2:
        return records
    held, still = (np.mean(signal[1:] == signal[:-1], axis=0) for signal in (y, u))
    if not (
        held.min() > _MOSTLY_HELD
        and (is_sensor or (still.min() < 0.5 and all(map(catches_up, y.T))))
    ):
        return records
    warn(
        f"{listing(channels.output_labels)} repeats its last value in {held.min():.0%} of the "
        "samples, so only its changes count as measured. If all were, pass kind='plant' (--kind).",
        DataWarning,
    )
    # The first value was measured before the record began.
    repeats = (
        (np.diff(r.y, axis=0, prepend=r.y[:1]) == 0).all(axis=1, keepdims=True) for r in records
    )
    return [replace(r, y=np.where(at, np.nan, r.y)) for r, at in zip(records, repeats, strict=True)]


def season_means(signal: Array, season: int) -> Array:
    """At each sample, the mean of the known ones at its place in the season."""
    phase, is_known = np.arange(len(signal)) % season, ~np.isnan(signal)
    sums, counts = (
        np.column_stack([np.bincount(phase, column) for column in values.T])
        for values in (np.where(is_known, signal, 0), is_known)
    )
    return (sums / np.maximum(counts, 1))[phase]


def fewest_samples(season: int) -> int:
    return max(2 * season, season + FEWEST_ROWS)


def before_measurements(y: Array, depth: int) -> Array:
    """Whether each sample is one that a soft sensor learns from: y is measured soon after it.

    That is within ``depth`` samples, or the usual time between measurements if that is longer.
    """
    measured, times = np.flatnonzero(_is_whole(y)), np.arange(len(y))
    reach = max(depth, np.median(np.diff(measured)) if len(measured) > 1 else 0)
    return np.asarray(
        np.append(measured, np.inf)[np.searchsorted(measured, times)] - times <= reach
    )

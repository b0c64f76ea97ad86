"""The diagnostic plots, each drawn on the axes that it is given."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator
from scipy.stats import binom

from stable_elm._numerics.arrays import Array
from stable_elm.evaluation.validate.events import Events
from stable_elm.evaluation.validate.outcomes import (
    HEADLINE_COVERAGE,
    ClassOutcome,
    RegressionOutcome,
)
from stable_elm.evaluation.validate.responses import Response, Spectrum
from stable_elm.report.ticks import label, labels

BLUE, ORANGE, GREY = "#1f6fb2", "#d9711a", "#777777"
_MOST_POINTS = 600
_MOST_CLASSES = 30
_MOST_BARS = 12


def legend_above(ax: Axes, *entries: Any, ncols: int = 2) -> None:
    """Inside the axes, its marks would pass for data."""
    ax.legend(
        *entries, frameon=False, fontsize=8, ncols=ncols, loc="lower left", bbox_to_anchor=(0, 1)
    )


def as_percent(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(lambda share, _: f"{round(100 * share, 10) + 0:.10g}%")
        axis.set_minor_formatter("")


def _some(n_rows: int) -> Array:
    return np.random.default_rng(0).permutation(n_rows)[:_MOST_POINTS]


def predicted_against_actual(ax: Axes, outcome: RegressionOutcome) -> None:
    rows = _some(len(outcome.truth))
    truth = outcome.truth[rows]
    predicted = outcome.predicted[rows]
    missed = np.zeros(len(rows), bool)
    if HEADLINE_COVERAGE in outcome.intervals:
        lower, upper = (end[rows] for end in outcome.intervals[HEADLINE_COVERAGE])
        missed = (truth < lower) | (truth > upper)
        ax.vlines(truth, lower, upper, color=BLUE, alpha=0.12, linewidth=1, label="95% interval")
        ax.scatter(
            truth[missed], predicted[missed], s=10, color=ORANGE, zorder=3, label="interval missed"
        )
        legend_above(ax)
    ax.scatter(truth[~missed], predicted[~missed], s=7, color=BLUE, linewidths=0)
    ax.axline((truth[0], truth[0]), slope=1, color=GREY, linewidth=1)
    ax.set(xlabel=f"actual {label(outcome.target)}", ylabel="predicted")


def residuals(ax: Axes, outcome: RegressionOutcome) -> None:
    rows = _some(len(outcome.truth))
    errors = (outcome.truth - outcome.predicted)[rows]
    ax.scatter(outcome.predicted[rows], errors, s=9, color=BLUE, alpha=0.6, linewidths=0)
    ax.axhline(0, color=GREY, linewidth=1)
    ax.set(xlabel=f"predicted {label(outcome.target)}", ylabel="actual − predicted")


def _against_diagonal(ax: Axes, promised: Array, achieved: Array, counts: Array) -> None:
    low, high = np.array(binom.interval(0.95, counts, np.clip(promised, 0, 1 - 1e-12))) / counts
    ax.fill_between(
        promised, low, high, color=GREY, alpha=0.18, linewidth=0, label="range of chance"
    )
    ax.plot(promised[[0, -1]], promised[[0, -1]], color=GREY, linewidth=1)
    ax.plot(promised, achieved, "o-", color=BLUE)
    ax.legend(frameon=False, loc="lower right")
    as_percent(ax.xaxis, ax.yaxis)


def coverage(ax: Axes, outcome: RegressionOutcome) -> None:
    levels = np.array(list(outcome.intervals))
    achieved = np.array([outcome.coverage(level) for level in levels])
    _against_diagonal(ax, levels, achieved, np.array(len(outcome.truth)))
    ax.set(xlabel="coverage asked for", ylabel="coverage achieved")


def reliability(ax: Axes, outcome: ClassOutcome) -> None:
    assert outcome.confidence is not None
    is_right = outcome.predicted == outcome.truth
    bins = np.array_split(np.argsort(outcome.confidence), int(np.clip(len(is_right) // 30, 1, 10)))
    stated = np.array([outcome.confidence[rows].mean() for rows in bins])
    achieved = np.array([is_right[rows].mean() for rows in bins])
    _against_diagonal(ax, stated, achieved, np.array(list(map(len, bins))))
    ax.set(xlabel="stated probability", ylabel="share that were right")


def small_risks(ax: Axes, events: Events) -> None:
    """On logarithmic axes, in bins that each span a factor of about 3."""
    _, bins = np.unique(
        np.floor(2 * np.log10(np.clip(events.chances, 1e-4, 0.99))), return_inverse=True
    )
    counts, totals = np.bincount(bins), np.bincount(bins, events.weights)
    stated, achieved = (
        np.bincount(bins, events.weights * values) / np.maximum(totals, 1e-300)
        for values in (np.maximum(events.chances, 1e-4), events.happened)
    )
    _against_diagonal(ax, stated, np.where(achieved > 0, achieved, np.nan), counts)
    ax.set(xscale="log", yscale="log", ylim=(least := stated.min() / 2, 1.2))
    ax.plot(none := stated[achieved == 0], np.full(len(none), 1.2 * least), "v", color=BLUE)
    ax.set(xlabel=f"stated risk of {label(events.label, 16)}", ylabel="share that happened")
    if stated.max() < 100 * stated.min():  # or there might be only one tick
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    as_percent(ax.xaxis, ax.yaxis)


def precision_recall(ax: Axes, outcome: ClassOutcome) -> None:
    from sklearn.metrics import precision_recall_curve

    rare, weights = outcome.rare_class, outcome.weights
    is_rare, is_flagged = outcome.truth == rare, outcome.predicted == rare
    precision, recall, _ = precision_recall_curve(
        is_rare, outcome.chances_of(rare), sample_weight=weights
    )
    shown = np.unique(np.linspace(0, len(recall) - 2, _MOST_POINTS).astype(int))
    ax.plot(recall[shown], precision[shown], color=BLUE, drawstyle="steps-post")
    ax.axhline(np.average(is_rare, weights=weights), color=GREY, linewidth=1, label="guessing")
    hits, flagged, actual = (
        np.average(is_counted, weights=weights)
        for is_counted in (is_rare & is_flagged, is_flagged, is_rare)
    )
    if flagged:
        ax.plot(hits / actual, hits / flagged, "o", color=ORANGE, label="as predicted")
    legend_above(ax)
    ax.set(
        xlabel=f"recall of {label(rare, 20)}",
        ylabel="precision",
        xlim=(-0.02, 1.02),
        ylim=(0, 1.02),
    )
    as_percent(ax.xaxis, ax.yaxis)


def confusion_matrix(ax: Axes, outcome: ClassOutcome) -> None:
    classes, codes, sizes = np.unique(
        np.r_[outcome.truth, outcome.predicted], return_inverse=True, return_counts=True
    )
    shown = np.sort(np.argsort(-sizes)[:_MOST_CLASSES])
    truth, predicted = np.split(codes, 2)
    counts = (truth[:, None] == shown).T.astype(float) @ (predicted[:, None] == shown)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    size = 9 if len(shown) <= 12 else 6
    for (i, j), count in np.ndenumerate(counts):
        if count:
            colour = "white" if shares[i, j] > 0.55 else "black"
            ax.text(j, i, f"{count:.0f}", ha="center", va="center", fontsize=size, color=colour)
    names = labels(classes[shown].tolist(), 14)
    ax.set_xticks(range(len(names)), names, fontsize=size, rotation=45, ha="right")
    ax.set_yticks(range(len(names)), names, fontsize=size)
    ax.set(
        xlabel="predicted" + f" (the {len(shown)} commonest classes)" * (len(shown) < len(classes)),
        ylabel="actual",
    )


def importances(ax: Axes, shares: dict[str, float]) -> None:
    names = list(shares)[:_MOST_BARS]
    ax.barh(range(len(names)), [shares[name] for name in names], color=BLUE)
    ax.set_yticks(range(len(names)), labels(names))
    ax.invert_yaxis()
    as_percent(ax.xaxis)
    ax.set_xlabel("share of the variation")


def response_curve(ax: Axes, response: Response) -> None:
    has_levels = response.grid.dtype.kind == "O"
    points = np.arange(len(response.grid)) if has_levels else response.grid
    lines = [
        ax.plot(points, curve, "o" if has_levels else ".-")[0] for curve in response.curves.values()
    ]
    if has_levels:
        ax.set_xticks(points, labels(response.grid.tolist(), 14))
        ax.margins(x=0.2)
    elif len(points) == 2 and points.dtype.kind == "f":  # a flag has nothing between its values
        ax.set_xticks(points)
        for line in lines:
            line.set(linestyle="", marker="o")
        ax.margins(x=0.5)
    if len(lines) > 1:
        legend_above(ax, lines, labels(list(response.curves), 14), ncols=3)
    ax.set(xlabel=label(response.column), ylabel=label(response.quantity))


def level_effects(ax: Axes, response: Response) -> None:
    """`response_curve` of a category, on its side, which leaves room for long names."""
    places = np.arange(len(response.grid))
    dots = [ax.plot(curve, places, "o")[0] for curve in response.curves.values()]
    if len(dots) > 1:
        legend_above(ax, dots, labels(list(response.curves), 14))
    ax.set_yticks(places, labels(response.grid.tolist(), 24))
    ax.grid(axis="y", alpha=0.3)
    ax.set(xlabel=label(response.quantity), ylim=(len(places) - 0.5, -0.5))


def spectrum(axes: Any, found: Spectrum, shares: dict[str, float]) -> None:
    """Some rows across the columns, above each column's share in the variation."""
    rows, importance = axes[:, 0]
    rows.plot(found.positions, found.rows.T, color=BLUE, alpha=0.3, linewidth=0.7)
    rows.set(ylabel="value")
    importance.sharex(rows)
    heights = np.array([shares[name] for name in found.columns])
    heights /= heights.sum() or 1.0
    importance.fill_between(found.positions, heights, color=ORANGE, linewidth=0, step="mid")
    importance.set(
        xlabel=" to ".join(labels([found.columns[0], found.columns[-1]])),
        ylabel="share within the spectrum",
    )
    as_percent(importance.yaxis)


def errors_by_segment(ax: Axes, rows: list[dict[str, Any]], column: str) -> None:
    """A bar for each segment's error, and for a regression a dot for its bias."""
    places = range(len(rows))
    if "rmse" in rows[0]:
        ax.barh(places, [row["rmse"] for row in rows], color=BLUE, alpha=0.4, label="RMSE")
        ax.plot([row["bias"] for row in rows], places, "o", color=ORANGE, label="bias")
        ax.axvline(0, color=GREY, linewidth=1)
        ax.use_sticky_edges = False
        ax.set_xlabel(f"error of {label(rows[0]['target'])}")
        legend_above(ax)
    elif "cost" in rows[0]:
        ax.barh(places, [row["cost"] / row["rows"] for row in rows], color=BLUE)
        ax.set_xlabel("cost for each row")
    else:
        ax.barh(places, [1 - row["accuracy"] for row in rows], color=BLUE)
        ax.set_xlabel("share classed wrongly")
        as_percent(ax.xaxis)
    ax.set_yticks(places, labels([row["segment"] for row in rows], 44))
    ax.set(ylabel=label(column), ylim=(len(rows) - 0.4, -0.6))
    figure: Any = ax.figure
    figure.set_figheight(1.3 + 0.22 * len(rows))


def lines(ax: Axes, series: dict[str, tuple[Any, Any]], settings: dict[str, Any]) -> None:
    """Named (x, y) curves. ``settings`` go to ``Axes.set``."""
    drawn = {}
    for (name, (x, y)), dashes in zip(series.items(), cycle(["-", "--", "-.", ":"])):
        # An empty curve still takes its colour, so that colours agree between panels.
        (line,) = ax.plot(x, y, dashes, marker="." if len(x) < 30 else "", linewidth=1.4)
        if len(x):
            drawn[line] = label(name)
    legend_above(ax, drawn, drawn.values())
    ax.set(**settings)


def series_of(rows: list[dict[str, Any]], name: str, x: str, y: str) -> dict[str, tuple[Any, Any]]:
    """Curves of ``y`` against ``x``, one for each value of ``name``."""
    series: dict[str, tuple[Any, Any]] = {}
    for row in rows:
        xs, ys = series.setdefault(row[name], ([], []))
        if row.get(y) is not None:
            xs.append(row[x])
            ys.append(row[y])
    return series


def banded_run(ax: Axes, band: Any, curves: dict[str, tuple[Array, Array]], name: str) -> None:
    """A model's run in its band of (time, lower, upper), beside what it is compared with."""
    ax.fill_between(*band, color=BLUE, alpha=0.2, linewidth=0, label="band")
    for title, (time, y) in curves.items():
        style = {"measured": "k-", "last season": "C7--"}.get(title, "C0-")
        has_dots = len(y) < 40 or np.isnan(y).any()
        ax.plot(time, y, style + "." * bool(has_dots), linewidth=1, label=title)
    ax.legend(frameon=False, ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1))
    ax.set(ylabel=label(name))


def time_axis(ax: Axes, time: Array) -> None:
    ax.set(xlabel="sample" if time.dtype.kind == "i" else "time")

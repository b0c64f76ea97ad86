"""The page and the figures for a comparison of models."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from stable_elm._runtime.files import PathLike
from stable_elm._runtime.text import heading
from stable_elm.evaluation.compare.protocol import Findings
from stable_elm.evaluation.compare.significance import ADVICE
from stable_elm.evaluation.compare.stability import INPUT_NOISE
from stable_elm.evaluation.compare.summaries import Friedman, ranked
from stable_elm.evaluation.compare.trials import ResultRow
from stable_elm.report import drawing
from stable_elm.report.page import Picture, Section, drawn, picture, write_page
from stable_elm.report.results_table import ResultsTable
from stable_elm.report.ticks import label, labels

_PROBLEMS = ("failure", "warning")
_SPREADS = {
    "condition_number": "Condition number of H.",
    "seed_spread": "Variation of predictions between seeds.",
    "noise_spread": f"Variation of predictions under {INPUT_NOISE:.0%} of input noise.",
}
_MEAN_AND_DEVIATION = {
    ("train", "error"): ("train_error", "train_sd"),
    ("test", "error"): ("test_error", "test_sd"),
    ("train", "score"): ("train_score", "train_score_sd"),
    ("test", "score"): ("score", "score_sd"),
}
_SEED_SPREAD = (
    "Seed spread is how much predictions change with the seed alone: as a share of the target's "
    "standard deviation, or as the chance that a label differs."
)
_ACROSS_SETS = (
    "Wilcoxon's test on each set's ratio of errors; 'p holm' allows for the number of pairs."
)


def write_comparison_page(
    path: PathLike, found: Findings, table: ResultsTable, overall_tests: list[ResultRow]
) -> None:
    summary, stability = found.summary, found.stability
    sections = [Section("Results", table.plain_caption, rows_of(table))]
    if "dataset" in summary[0]:
        ranks, friedman = ranked(summary)
        caption = "Mean ranks; 1 is best. A bar joins models that cannot be told apart."
        plot = picture(caption, critical_difference, ranks, friedman, is_wide=True)
        sections.append(Section("Mean ranks", str(friedman or ""), ranks, [plot]))
        sections.append(Section("Tests across the sets", _ACROSS_SETS, overall_tests))
        sections.append(_scores("All scores", summary, []))
    else:
        caption = "The result on each fold; the bar is the mean."
        plot = picture(caption, _fold_errors, summary, found.folds, is_wide=True)
        sections.append(_scores("All scores", summary, [plot]))
    sections.append(Section("Are the differences real?", ADVICE, found.tests))
    if stability:
        sections.insert(1, Section("Curves over hidden units", pictures=list(_curves(stability))))
        sections.append(_scores("All scores at each size", stability, []))
        sections.append(Section("Tests at each size", rows=found.size_tests))
    write_page(path, "Comparison of models", found.method, sections)


def main_figure(
    kind: str, summary: list[ResultRow], folds: list[ResultRow], sized: list[ResultRow]
) -> bytes:
    """The curves; or else the mean ranks; or else the folds' errors. Its end marks it as ours."""
    if sized:
        image = drawn(kind, curve_grid, sized, is_wide=True, grid=(len(_by_set(sized)), 2))
    elif "dataset" in summary[0]:
        image = drawn(kind, critical_difference, *ranked(summary), is_wide=True, grid=None)
    else:
        image = drawn(kind, _fold_errors, summary, folds, is_wide=True, grid=None)
    is_svg = kind == "svg"
    return image + (
        b"<!-- Drawn by stable-elm -->\n" if is_svg else b"% Drawn by stable-elm\n%%EOF\n"
    )


def rows_of(table: ResultsTable) -> list[ResultRow]:
    header, *rows = table.plain()
    return [dict(zip(header, row, strict=True)) for row in rows]


def _scores(title: str, rows: list[ResultRow], pictures: list[Picture]) -> Section:
    problems = [
        ": ".join(str(row[part]) for part in ("dataset", "model", "n_asked", key) if part in row)
        for row in rows
        for key in _PROBLEMS
        if row[key]
    ]
    scores = [{key: row[key] for key in row if key not in _PROBLEMS} for row in rows]
    return Section(title, _SEED_SPREAD, scores, pictures, problems)


def _by_set(rows: list[ResultRow]) -> dict[str, list[ResultRow]]:
    names = dict.fromkeys(row.get("dataset", "") for row in rows)
    return {name: [row for row in rows if row.get("dataset", "") == name] for name in names}


def _curves(stability: list[ResultRow]) -> Iterator[Picture]:
    for rows in _by_set(stability).values():
        caption = "Means, in bands of one standard deviation over the folds and seeds."
        yield picture(caption, curve_grid, rows, is_wide=True, grid=(1, 2))
        for key, caption in _SPREADS.items():
            if any(row[key] for row in rows):
                settings = {"xlabel": "hidden units", "ylabel": heading(key)}
                settings["yscale"] = "log" if key == "condition_number" else "linear"
                series = drawing.series_of(rows, "model", "n_hidden", key)
                yield picture(caption, drawing.lines, series, settings)


def curve_grid(axes: Any, stability: list[ResultRow]) -> None:
    """Training and test error side by side, for each data set, as in Figure 2 of He et al."""
    for pair, (name, rows) in zip(axes, _by_set(stability).items(), strict=True):
        for ax, part in zip(pair, ("train", "test"), strict=True):
            curves(ax, rows, [part], has_legend=False)
            ax.set_title(label(name, 50), fontsize=10)
    entries = axes[0, 1].get_legend_handles_labels()[0], _labels(stability)
    axes[0, 0].figure.legend(*entries, frameon=False, ncols=4, loc="outside upper center")


def _labels(rows: list[ResultRow]) -> list[str]:
    return labels(list(dict.fromkeys(row["model"] for row in rows)), 40)


def curves(ax: Axes, rows: list[ResultRow], parts: Sequence[str], has_legend: bool = True) -> None:
    measure = "score" if any(row.get("score") is not None for row in rows) else "error"
    for i, model in enumerate(dict.fromkeys(row["model"] for row in rows)):
        points = [row for row in rows if row["model"] == model]
        for part, dashes in zip(parts, ("-", ":"), strict=False):
            keys = "n_hidden", *_MEAN_AND_DEVIATION[part, measure]
            x, mean, sd = np.array([[point.get(key) for point in points] for key in keys], float)
            style = f"C{i % 10}{dashes}{'os^vDP'[i % 6]}"
            ax.plot(x, mean, style, markersize=4, label="model" if part == parts[0] else None)
            # Errors may get a logarithmic axis, which has no 0.
            lower = np.maximum(mean - sd, mean / 4) if measure == "error" else mean - sd
            ax.fill_between(x, lower, mean + sd, color=f"C{i % 10}", alpha=0.15, linewidth=0)
    errors = [row[f"{part}_error"] for row in rows for part in parts if row["n_hidden"]] or [0]
    ax.set(xlabel="hidden units", ylabel=f"{' and '.join(parts)} {measure}")
    if measure == "error" and 0 < 5 * (typical := np.median(errors)) < max(errors):
        ax.set(yscale="log", ylim=(max(min(errors) / 2, typical / 100), 2 * max(errors)))
        ax.yaxis.set(major_locator=LogLocator(subs=(1, 3), numticks=99), major_formatter="{x:g}")
        ax.yaxis.minorticks_off()
    if has_legend:
        drawing.legend_above(ax, ax.get_legend_handles_labels()[0], _labels(rows))


def critical_difference(ax: Axes, ranks: list[ResultRow], friedman: Friedman | None) -> None:
    """Demšar's diagram. Unless Friedman's test rejects, one bar joins all."""
    means, k = [row["mean_rank"] for row in ranks], len(ranks)
    least_gap = friedman.critical_difference if friedman and friedman.p_value < 0.05 else k
    lasts = [max(j for j in range(k) if means[j] - mean <= least_gap) for mean in means]
    cliques = [(i, last) for i, last in enumerate(lasts) if last > i and lasts.index(last) == i]
    for level, (first, last) in enumerate(cliques):
        ends = [means[first] - 0.01 * k, means[last] + 0.01 * k]
        ax.plot(ends, [0.6 + 0.4 * level] * 2, color=drawing.ORANGE, linewidth=4, zorder=3)
    top = 1 + 0.4 * len(cliques)
    for i, row in enumerate(ranks):
        is_left = i < k / 2
        depth, edge = (top + i, 0.8) if is_left else (top + k - 1 - i, k + 0.2)
        ax.plot([means[i], means[i], edge], [0, depth, depth], color=drawing.BLUE, linewidth=1)
        text = f" {label(row['model'], 40)} ({means[i]:.2f}) "
        ax.text(edge, depth, text, ha="right" if is_left else "left", va="center")
    ax.set(xticks=range(1, k + 1), yticks=[], xlim=(0.8, k + 0.2), ylim=(top + k / 2, 0))
    ax.xaxis.tick_top()
    ax.spines[["left", "right", "bottom"]].set_visible(False)
    ax.spines["top"].set(visible=True, bounds=(1, k))
    gap = f"; critical difference {friedman.critical_difference:.2f}" if friedman else ""
    ax.set_title(f"mean rank{gap}", fontsize=10)


def _fold_errors(ax: Axes, summary: list[ResultRow], folds: list[ResultRow]) -> None:
    measure = "score" if any(row.get("score") is not None for row in summary) else "test_error"
    by_model = drawing.series_of(folds, "model", "fold", measure)
    errors = {
        row["model"]: by_model[row["model"]][1] for row in summary if row["test_error"] is not None
    }
    for position, by_fold in enumerate(errors.values()):
        ax.scatter(
            by_fold, [position] * len(by_fold), s=14, color=drawing.BLUE, alpha=0.5, linewidths=0
        )
        ax.scatter(sum(by_fold) / len(by_fold), position, s=200, marker="|", color=drawing.ORANGE)
    ax.set_yticks(range(len(errors)), labels(list(errors)))
    ax.invert_yaxis()
    ax.set_xlabel(measure.replace("_", " "))

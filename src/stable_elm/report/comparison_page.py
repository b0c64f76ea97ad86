"""The page for a comparison of models."""

from collections.abc import Iterator

from matplotlib.axes import Axes

from stable_elm._runtime.files import PathLike
from stable_elm.report import drawing
from stable_elm.report.page import Picture, Section, picture, write_page
from stable_elm.studies.significance import ADVICE
from stable_elm.studies.stability import INPUT_NOISE
from stable_elm.studies.summaries import Friedman
from stable_elm.studies.trials import Record

_PROBLEMS = ("failure", "warning")
_STABILITY_CAPTIONS = {
    "test_error": "Test error as the layer grows.",
    "condition_number": "Condition number of H.",
    "seed_spread": "Variation of predictions between seeds.",
    "noise_spread": (
        f"Variation of predictions under input noise of {INPUT_NOISE:.0%} of each input's spread."
    ),
}


def _scores_and_problems(summary: list[Record]) -> tuple[list[Record], list[str]]:
    problems = [
        ": ".join(row[part] for part in ("dataset", "model", key) if part in row)
        for row in summary
        for key in _PROBLEMS
        if row[key]
    ]
    return [
        {k: value for k, value in row.items() if k not in _PROBLEMS} for row in summary
    ], problems


def write_ranks_page(
    path: PathLike,
    method: str,
    friedman: Friedman | None,
    summary: list[Record],
    ranks: list[Record],
    stability: list[Record],
) -> None:
    scores, problems = _scores_and_problems(summary)
    caption = "Mean ranks; 1 is best. A bar joins models that cannot be told apart."
    plot = picture(caption, critical_difference, ranks, friedman, is_wide=True)
    sections = [
        Section("Mean ranks", str(friedman or ""), ranks, [plot], problems),
        Section("Results", method, scores),
        *[Section("Stability", "On each first fold.", stability)] * bool(stability),
    ]
    n_sets = len({row["dataset"] for row in summary})
    write_page(
        path, "Comparison of models", f"{len(ranks)} models on {n_sets} data sets.", sections
    )


def critical_difference(ax: Axes, ranks: list[Record], friedman: Friedman | None) -> None:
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
        text = f" {drawing.label(row['model'], 22)} ({means[i]:.2f}) "
        ax.text(edge, depth, text, ha="right" if is_left else "left", va="center")
    ax.set(xticks=range(1, k + 1), yticks=[], xlim=(0.8, k + 0.2), ylim=(top + k / 2, 0))
    ax.xaxis.tick_top()
    ax.spines[["left", "right", "bottom"]].set_visible(False)
    ax.spines["top"].set(visible=True, bounds=(1, k))
    gap = f"; critical difference {friedman.critical_difference:.2f}" if friedman else ""
    ax.set_title(f"mean rank{gap}", fontsize=10)


def write_comparison_page(
    path: PathLike,
    method: str,
    summary: list[Record],
    tests: list[Record],
    folds: list[Record],
    stability: list[Record],
) -> None:
    scores, problems = _scores_and_problems(summary)
    errors = drawing.series_of(folds, "model", "fold", "test_error")
    ranked = {row["model"]: errors[row["model"]][1] for row in summary if errors[row["model"]][1]}
    text = (
        "Seed spread is how much predictions change with the seed alone: as a share of the "
        "target's standard deviation, or as the chance that a label differs."
    )
    caption = "Test error on each fold; the bar is the mean."
    plot = picture(caption, _fold_errors, ranked, is_wide=True)
    sections = [Section("Results", text, scores, [plot], problems)]
    sections.append(Section("Are the differences real?", ADVICE, tests))
    if pictures := list(_stability_pictures(stability)):
        text = "On the first fold, over several seeds."
        sections.append(Section("Stability", text, pictures=pictures))
    write_page(path, "Comparison of models", method, sections)


def _stability_pictures(stability: list[Record]) -> Iterator[Picture]:
    for key, caption in _STABILITY_CAPTIONS.items():
        series = drawing.series_of(stability, "model", "n_hidden", key)
        if any(sizes for sizes, _ in series.values()):
            settings = {"xscale": "log", "xlabel": "hidden units", "ylabel": key.replace("_", " ")}
            settings["yscale"] = "log" if key == "condition_number" else "linear"
            yield picture(caption, drawing.lines, series, settings)


def _fold_errors(ax: Axes, errors: dict[str, list[float]]) -> None:
    for position, by_fold in enumerate(errors.values()):
        ax.scatter(
            by_fold, [position] * len(by_fold), s=14, color=drawing.BLUE, alpha=0.5, linewidths=0
        )
        ax.scatter(sum(by_fold) / len(by_fold), position, s=200, marker="|", color=drawing.ORANGE)
    ax.set_yticks(range(len(errors)), list(map(drawing.label, errors)))
    ax.invert_yaxis()
    ax.set_xlabel("test error")

"""The page for a comparison of models."""

from matplotlib.axes import Axes

from stable_elm._runtime.files import PathLike
from stable_elm.report import drawing
from stable_elm.report.page import Section, picture, write_page
from stable_elm.studies.significance import ADVICE
from stable_elm.studies.stability import INPUT_NOISE
from stable_elm.studies.trials import Record

_STABILITY_CAPTIONS = {
    "test_error": "Test error as the layer grows.",
    "condition_number": "Condition number of H.",
    "seed_spread": "Variation of predictions between seeds.",
    "noise_spread": (
        f"Variation of predictions under input noise of {INPUT_NOISE:.0%} of each input's spread."
    ),
}


def write_comparison_page(
    path: PathLike,
    method: str,
    summary: list[Record],
    tests: list[Record],
    folds: list[Record],
    stability: list[Record],
) -> None:
    problems = [
        f"{row['model']}: {row[key]}"
        for row in summary
        for key in ("failure", "warning")
        if row[key]
    ]
    scores = [
        {key: value for key, value in row.items() if key not in ("failure", "warning")}
        for row in summary
    ]
    errors = drawing.series_of(folds, "model", "fold", "test_error")
    ranked = {row["model"]: errors[row["model"]][1] for row in summary if errors[row["model"]][1]}
    sections = [
        Section(
            "Results",
            "Seed spread is how much predictions change with the seed alone: as a share of the "
            "target's standard deviation, or as the chance that a label differs.",
            scores,
            [
                picture(
                    "Test error on each fold; the bar is the mean.",
                    _fold_errors,
                    ranked,
                    is_wide=True,
                )
            ],
            problems,
        ),
        Section("Are the differences real?", ADVICE, tests),
    ]
    if stability:
        pictures = []
        for key, caption in _STABILITY_CAPTIONS.items():
            series = drawing.series_of(stability, "model", "n_hidden", key)
            if any(sizes for sizes, _ in series.values()):
                scale = "log" if key == "condition_number" else "linear"
                settings = {
                    "xscale": "log",
                    "yscale": scale,
                    "xlabel": "hidden units",
                    "ylabel": key.replace("_", " "),
                }
                pictures.append(picture(caption, drawing.lines, series, settings))
        sections.append(
            Section("Stability", "On the first fold, over several seeds.", pictures=pictures)
        )
    write_page(path, "Comparison of models", method, sections)


def _fold_errors(ax: Axes, errors: dict[str, list[float]]) -> None:
    for position, own in enumerate(errors.values()):
        ax.scatter(own, [position] * len(own), s=14, color=drawing.BLUE, alpha=0.5, linewidths=0)
        ax.scatter(sum(own) / len(own), position, s=200, marker="|", color=drawing.ORANGE)
    ax.set_yticks(range(len(errors)), list(map(drawing.label, errors)))
    ax.invert_yaxis()
    ax.set_xlabel("test error")

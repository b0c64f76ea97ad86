"""The pages that set our figures beside the papers'."""

import numpy as np

from stable_elm._runtime.files import PathLike
from stable_elm.report.drawing import lines, series_of
from stable_elm.report.page import Section, picture, write_page
from stable_elm.studies.he2015 import MODELS, HeResults
from stable_elm.studies.paper_data import DATA_SETS
from stable_elm.studies.trials import Record
from stable_elm.studies.zhao2011 import ZhaoResults

_MARKS = (
    "Each cell is training / test. ● marks a model that StaELM beats by the paper's Wilcoxon test "
    "at 5%, and ◆ by the corrected t-test. AutoELM, which has no L to set, ran on the first "
    "run's folds."
)


def _table(results: HeResults, is_classes: bool) -> list[Record]:
    def shown(error: float) -> str:
        return f"{1 - error if is_classes else error:.3f}"

    rows: dict[tuple[str, int], Record] = {}
    for cell in results.cells:
        if DATA_SETS[cell["data"]].is_classes == is_classes:
            row = rows.setdefault(
                (cell["data"], cell["size"]), {"data": cell["data"], "L": cell["size"]}
            )
            marks = "●" * cell["by_wilcoxon"] + "◆" * cell["by_corrected_t"]
            printed = "\n({:.3f} / {:.3f})".format(*cell["published"]) if cell["published"] else ""
            row[cell["model"]] = (
                f"{shown(cell['train'])} / {shown(cell['test'])} {marks}{printed}".split("\n")
            )
    return [row | {"AutoELM": shown(results.auto_elm[row["data"]])} for row in rows.values()]


def write_he_page(path: PathLike, results: HeResults) -> None:
    curves = [
        picture(
            f"Figure {number}: {name}, {title} RMSE.",
            lines,
            series_of(
                [cell for cell in results.cells if cell["data"] == name], "model", "size", part
            ),
            {"xlabel": "hidden units L", "ylabel": "RMSE"},
        )
        for number, name in ((2, "concrete"), (3, "treasury"))
        for part, title in (("train", "training"), ("test", "test"))
    ]
    timing = picture(
        "Figure 1: time to form each N × N matrix, with equally good code.",
        lines,
        series_of(results.timings, "matrix", "rows", "seconds"),
        {"xlabel": "rows N", "ylabel": "seconds"},
    )
    times = [
        {
            "model": m,
            "mean_fit_seconds": float(
                np.mean([c["seconds"] for c in results.cells if c["model"] == m])
            ),
        }
        for m in MODELS
    ]
    write_page(
        path,
        "He et al. 2015, reproduced",
        "“Use Correlation Coefficients in Gaussian Process to Train Stable ELM Models”: "
        f"{results.protocol.n_runs} × {results.protocol.n_folds}-fold cross-validation; the paper "
        "has 10 × 10.",
        [
            Section(
                "Agreement with Table 1",
                "The median relative miss over the legible cells.",
                results.median_misses(),
            ),
            Section(
                "Is StaELM better?",
                "Cells in which its test error is lower, and significantly so.",
                results.verdicts(),
            ),
            Section(
                "Table 1: regression RMSE",
                f"Published figures are in brackets. {_MARKS}",
                _table(results, False),
            ),
            Section(
                "Table 2: classification accuracy",
                "Our scan of the published table is too damaged to set beside it.",
                _table(results, True),
            ),
            Section("Figures and training time", rows=times, pictures=[timing, *curves]),
            Section(
                "Sensitivity on Libras",
                "Test accuracy with L = 100, for two intervals of random weights.",
                results.libras,
            ),
        ],
    )


def write_zhao_page(path: PathLike, results: ZhaoResults) -> None:
    trials = np.arange(1, results.n_trials + 1)
    conditions = [
        picture(
            f"Figure 2: {size} hidden units.",
            lines,
            {"random weights": (trials, kappas[:, 0]), "selected weights": (trials, kappas[:, 1])},
            {"xlabel": "trial", "ylabel": "condition number", "yscale": "log"},
        )
        for size, kappas in results.conditions.items()
    ]
    responses = [
        picture(
            f"Figure 3: fitted {case}.",
            lines,
            {name: (np.arange(len(curve)), curve) for name, curve in curves.items()},
            {"xlabel": "sample", "ylabel": "angular rate, rad/s"},
            is_wide=True,
        )
        for case, curves in results.responses.items()
    ]
    write_page(
        path,
        "Zhao et al. 2011, reproduced",
        "“Robust Input Weight Selection for Well-Conditioned Extreme Learning Machine”: "
        f"{results.n_trials} trials; the paper has 80.",
        [
            Section(
                "Condition numbers",
                "Breiman's regression with h = 1.",
                results.condition_rows(),
                conditions,
            ),
            Section(
                "Table 2: RMSE",
                "The paper gives no constants for its motor, so only ratios can be compared there. "
                "With 30 units on 30 rows the errors are heavy-tailed: read the medians.",
                results.table,
            ),
            Section(
                "The motor's response",
                "One-step predictions of the clean square-wave response.",
                pictures=responses,
            ),
        ],
    )

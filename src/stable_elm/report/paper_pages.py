"""The pages that set our figures beside the papers'."""

import numpy as np

from stable_elm._runtime.files import PathLike
from stable_elm.evaluation.papers.he2015 import MODELS, HeResults, published
from stable_elm.evaluation.papers.he2015_data import DATA_SETS
from stable_elm.evaluation.papers.zhao2011 import ZhaoResults
from stable_elm.report.comparison_page import curve_grid, rows_of
from stable_elm.report.drawing import lines, series_of
from stable_elm.report.page import Section, picture, write_page
from stable_elm.report.results_table import ResultsTable


def _errors(heading: str, results: HeResults, is_classes: bool) -> Section:
    cells = [c for c in results.cells if DATA_SETS[c["dataset"]].is_classes == is_classes]
    models = list(dict.fromkeys(cell["model"] for cell in cells))
    folds = "repeated cross-validation with random folds"
    table = ResultsTable.of(models, cells, results.tests, cells, folds, None)
    rows = rows_of(table)[: len(table.rows)]
    by_key = {(row["Data set"], int(row["L"])): row for row in rows}
    for cell in filter(published, cells):
        row = by_key[cell["dataset"], cell["n_asked"]]
        for part, value in zip(table.parts, published(cell), strict=True):
            column = f"{cell['model']} {part}"
            row[column] = [row[column], f"({value:.3f})"]
    rows = [row | {"AutoELM": results.auto_elm[row["Data set"]]} for row in rows]
    text = "Published figures are in brackets. AutoELM has no L, and ran on the first run's folds."
    return Section(heading, f"{table.plain_caption} {text}", rows)


def write_he_page(path: PathLike, results: HeResults) -> None:
    drawn = [cell for cell in results.cells if cell["dataset"] in ("concrete", "treasury")]
    curves = picture("Figures 2 and 3.", curve_grid, drawn, is_wide=True, grid=(2, 2))
    timing = picture(
        "Figure 1: time to form each N × N matrix, with equally good code.",
        lines,
        series_of(results.timings, "matrix", "rows", "seconds"),
        {"xlabel": "rows N", "ylabel": "seconds"},
    )
    seconds = series_of(results.cells, "model", "n_hidden", "fit_seconds")
    times = [{"model": m, "mean_fit_seconds": float(np.mean(seconds[m][1]))} for m in MODELS]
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
            _errors("Table 1: regression RMSE", results, False),
            _errors("Table 2: the share of wrong labels", results, True),
            Section("Figures and training time", rows=times, pictures=[timing, curves]),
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

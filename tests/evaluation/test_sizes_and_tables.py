import csv
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_friedman1
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from support import rmse

from stable_elm import ELMRegressor, HiddenLayer, WellConditionedELMRegressor, compare, plots

X, y = make_friedman1(90, 5, noise=1, random_state=0)
QUICK = {"n_folds": 3, "n_repeats": 1, "n_seeds": 2, "n_jobs": 1}


class Shifted(LinearRegression):
    """Its errors are known: it predicts n_hidden more than least squares does."""

    def __init__(self, n_hidden=1):
        super().__init__()
        self.n_hidden = n_hidden

    def predict(self, X):
        return super().predict(X) + self.n_hidden


def test_a_point_of_the_curve_is_the_mean_over_all_folds():
    result = compare({"m": Shifted()}, X, y, cv=KFold(3), n_seeds=0, stability=[9, 2], n_jobs=1)
    for point, shift in zip(result.stability.to_pylist(), (2, 9), strict=True):
        errors = []
        for train, test in KFold(3).split(X):
            predicted = LinearRegression().fit(X[train], y[train]).predict(X) + shift
            errors.append([rmse(predicted[rows], y[rows]) for rows in (train, test)])
        found = [point[key] for key in ("train_error", "test_error", "train_sd", "test_sd")]
        assert found == pytest.approx([*np.mean(errors, 0), *np.std(errors, 0, ddof=1)])


@pytest.mark.parametrize("frame", [np.array, pd.DataFrame, pl.DataFrame])
def test_sizes_reach_into_wrappers_and_are_those_fitted(frame):
    capped = WellConditionedELMRegressor.from_paper(3)
    models = {
        "piped": make_pipeline(MinMaxScaler(), ELMRegressor(random_state=1)),
        "layer": make_pipeline(HiddenLayer(), LinearRegression()),
        "capped": TransformedTargetRegressor(capped),
        "plain": LinearRegression(),
    }
    curves = compare(models, frame(X), y, stability=[4, 20], **QUICK).stability.to_pandas()
    assert curves["n_hidden"].tolist() == [4, 20, 4, 20, 4, 6]
    assert curves["condition_number"].iloc[-1] == pytest.approx(1)
    assert (curves[["seed_spread", "noise_spread"]][:4] > 1e-3).all(axis=None)


@pytest.mark.parametrize("sizes", [[0], [2.5], "20"])
def test_bad_sizes_are_named(sizes):
    with pytest.raises((TypeError, ValueError), match="layer size"):
        compare({"m": Shifted()}, X, y, stability=sizes)


def test_names_stay_text_and_the_best_is_marked(tmp_path):
    models = {"a_1 & 5%": Shifted(0), "=b|*": Shifted(50)}
    result = compare(models, datasets={"[x]": (X, y), "λ$": (X, 2 * y)}, **QUICK)
    best, worst = (
        f"{r['test_error']:.3f} ± {r['test_sd']:.3f}" for r in result.summary.to_pylist()[:2]
    )
    latex = result.to_latex().replace(r"$\pm$", "±")
    assert r"Data set & a\_1 \& 5\% & =b\textbar{}{*} \\" in latex and r"$\lambda$\$ &" in latex
    assert rf"{{[}}x] & \textbf{{{best}}} & {worst}\rlap{{$^{{*}}$}} \\" in latex
    assert rf"| \[x\] | **{best}** | {worst} \* |" in result.to_markdown()
    for _ in range(2):
        result.to_csv(tmp_path / "t.csv", wide=True)
    rows = list(csv.reader((tmp_path / "t.csv").read_text(encoding="utf-8").splitlines()))
    assert rows[:2] == [["Data set", "a_1 & 5%", "'=b|*"], ["[x]", f"{best} (best)", f"{worst} *"]]


def test_no_label_is_cut_off():
    models = {"a rather long name for a model": Shifted(), "ELM": ELMRegressor()}
    result = compare(models, datasets={"a": (X, y), "b": (X, -y)}, stability=[3, 8], **QUICK)
    for draw in (plots.critical_difference, plots.stability):
        pyplot.close("all")
        (figure := draw(result).figure).canvas.draw()
        box, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
        assert min(box.x0, box.y0, width - box.x1, height - box.y1) >= 0
    pyplot.close("all")


def test_the_command_writes_a_papers_table_and_spares_the_paper(cli):
    for name in "ab":
        pd.DataFrame(X).assign(y=y).add_prefix("c").to_csv(f"{name}.csv", index=False)
    flags = (
        "a.csv b.csv --paper --model elm --model linear --sizes 5,9 --folds 2 --repeats 1 --jobs 1"
    )
    outputs = [part for end in ("tex", "md", "pdf", "svg") for part in ("-o", f"t.{end}")]
    for settings in ([], ["--set", "activation=linear"]):
        cli("compare", *flags.split(), *outputs, *settings)
    # Nine linear units span the inputs and a constant, so they are near the ridge regression.
    elm, _, linear, _ = Path("t.md").read_text(encoding="utf-8").splitlines()[5].split("|")[3:7]
    assert float(elm.split()[0]) == pytest.approx(float(linear.split()[0]), rel=0.03)
    Path("paper.tex").write_text(Path("t.tex").read_text(encoding="utf-8") + "Text.", "utf-8")
    assert "Refusing" in cli("compare", "a.csv", "-o", "paper.tex", fails=True).stderr
    assert "'depht'" in cli("compare", "a.csv", "--set", "depht=2", fails=True).stderr

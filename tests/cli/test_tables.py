import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from support import PENGUINS, regressor, surface

import stable_elm
from stable_elm import TableEncoder, load, save
from stable_elm.estimators.registry import BY_FLAG, FAMILIES
from stable_elm.io import reading
from stable_elm.io.formats import delimited, parquet

X, y = surface(80)
FRAME = pd.DataFrame(X, columns=list("abc")).assign(y=y)
QUICK = ("--model", "elm", "--folds", 0, "-o", "m.elm")


def table(result):
    return pd.read_csv(io.StringIO(result.stdout), keep_default_na=False)


@pytest.fixture
def fitted(cli):
    FRAME.to_csv("d.csv", index=False)
    cli("fit", "d.csv", *QUICK)
    return regressor("ELM").fit(X, y).predict(X)


@pytest.mark.parametrize("family", BY_FLAG)
def test_penguins_from_file_to_intervals(cli, family):
    done = cli(
        "fit",
        PENGUINS,
        "--target",
        "Body_Mass_G",
        "--model",
        family,
        "--folds",
        2,
        "-o",
        "m.elm",
        "--json",
    )
    result = json.loads(done.stdout)
    assert (result["task"], result["n_rows"], result["targets"], len(result["inputs"])) == (
        "regression",
        342,
        ["body_mass_g"],
        7,
    )
    share = 0.8 if family == "op-elm" else 0.45  # with no penalty it swings with the seed
    assert (
        result["scores"][0]["rmse"] < share * result["scores"][1]["rmse"]
        and "Skipped 2 rows" in done.stderr
    )
    predicted, mass = table(cli("predict", "m.elm", PENGUINS)), pd.read_csv(PENGUINS).body_mass_g
    assert list(predicted) == ["prediction", "lower", "upper"] and len(predicted) == 344
    assert mass.between(predicted.lower, predicted.upper).mean() > 0.93
    assert json.loads(cli("inspect", "m.elm", "--json").stdout)["inputs"][0]["levels"] == 3


def test_columns_are_matched_by_name_and_can_be_carried(cli, fitted):
    other = (
        FRAME[["c", "a", "b"]]
        .rename(columns=str.upper)
        .assign(id=[f"{i:03}" for i in range(80)], junk=["oops", *range(79)])
    )
    other.to_csv("new.csv", index=False)
    cli("predict", "m.elm", "new.csv", "--keep", "id", "-o", "out.parquet")
    assert_allclose(pd.read_parquet("out.parquet").prediction, fitted, atol=1e-7)
    assert pd.read_parquet("out.parquet").id[7] == "007"
    for columns in (["a", "b", "c", "y"], ["a", "b", "c"]):
        bare = FRAME[columns].to_csv(index=False, header=False)
        assert_allclose(
            table(cli("predict", "m.elm", "-", stdin=bare)).prediction, fitted, atol=1e-7
        )
    assert (
        "no column 'b'" in cli("predict", "m.elm", "-", stdin="a,c,z\n1,2,3\n", fails=True).stderr
    )


def test_decisions_are_announced_and_each_has_a_flag(cli):
    FRAME.assign(y=(y > 0) * 5, name=[f"n{i}" for i in range(80)])[["name", *"abcy"]].to_csv(
        "d.csv"
    )
    done = cli("fit", "d.csv", *QUICK, "--json")
    assert json.loads(done.stdout)["inputs"] == list("abc")
    assert "identifiers: 'column1', 'name'" in done.stderr and "Task: classification" in done.stderr
    assert list(table(cli("predict", "m.elm", "d.csv"))) == [
        "prediction",
        "probability_0",
        "probability_5",
    ]
    flags = ("--use", "column1", "--drop", "c", "--task", "regression", "--set", "n_hidden=7")
    result = json.loads(cli("fit", "d.csv", *QUICK, "--json", *flags).stdout)
    assert (result["task"], result["inputs"], load("m.elm").n_hidden_) == (
        "regression",
        ["column1", "a", "b"],
        7,
    )


def test_labels_that_look_alike_are_kept_apart_with_a_warning(cli):
    FRAME.assign(y=np.where(y > 0, "hid", "hId")).to_csv("d.csv", index=False)
    assert "look alike" in cli("fit", "d.csv", *QUICK).stderr
    assert load("m.elm").classes_.tolist() == ["hId", "hid"]


def test_several_targets(cli):
    FRAME.assign(up=y > 0, side=np.where(X[:, 0] > 0, "r", "l")).drop(columns="y").to_csv(
        "d.csv", index=False
    )
    cli(
        "fit",
        "d.csv",
        "--target",
        "up",
        "--target",
        "side",
        "--model",
        "elm",
        "-o",
        "m.elm",
        "--report",
        "r.html",
    )
    predicted = table(cli("predict", "m.elm", "d.csv"))
    assert (predicted.up_prediction == (y > 0)).mean() > 0.9 and (
        predicted.side_probability_r > 0.5
    ).equals(predicted.side_prediction == "r")
    assert (
        json.loads(cli("evaluate", "m.elm", "d.csv", "--json").stdout)["scores"][0]["accuracy"]
        == (predicted.up_prediction == (y > 0)).mean()
    )


def test_sparse_files_may_omit_their_last_columns(cli):
    cli("fit", "-", *QUICK, stdin="1 1:1 3:1\n-1 2:1\n" * 20)
    assert table(cli("predict", "m.elm", "-", stdin="0 2:1\n")).prediction.tolist() == [-1]


def test_evaluate_update_and_export(cli, fitted):
    scores = json.loads(cli("evaluate", "m.elm", "d.csv", "--json", "--report", "r.html").stdout)[
        "scores"
    ]
    assert scores[0]["rmse"] == pytest.approx(np.sqrt(np.mean((fitted - y) ** 2)))
    FRAME.assign(y=y + 1).rename(columns={"y": "truth"}).to_csv("more.csv", index=False)
    cli("update", "m.elm", "more.csv", "--target", "truth", "--forgetting", 0.99)
    expected = regressor("ELM").fit(X, y).partial_fit(X, y + 1, forgetting=0.99).predict(X)
    assert_allclose(load("m.elm").predict(FRAME), expected, atol=1e-7)
    cli("export", "m.elm")
    assert Path("m.onnx").stat().st_size > 200 * 4 * 8


def test_models_saved_from_python(cli, fitted):
    for model in (
        regressor("ELM").fit(X, y),
        make_pipeline(TableEncoder(), regressor("ELM")).fit(FRAME[list("abc")], y),
    ):
        save(model, "m.elm")
        assert_allclose(
            table(
                cli("predict", "m.elm", "-", stdin=FRAME[list("abc")].to_csv(index=False))
            ).prediction,
            fitted,
        )


@pytest.mark.parametrize("family", ["bayesian", "staelm"])
@pytest.mark.parametrize("name", ["big.csv", "big.parquet"])
def test_a_streamed_sorted_file_gives_the_in_memory_model(cli, monkeypatch, name, family):
    for module in (reading, parquet):
        monkeypatch.setattr(module, "STREAM_ABOVE_BYTES", 1000)
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 100_000)
    inputs, target = surface(12_000)
    frame = (
        pd.DataFrame(inputs, columns=list("abc"))
        .assign(kind=np.where(inputs[:, 0] > 1.9, "late", "early"), y=target)
        .sort_values("a")
    )
    frame.to_csv("big.csv", index=False)
    frame.to_parquet("big.parquet", row_group_size=4000)
    cli("fit", name, "--model", family, "--set", "n_hidden=10", "--folds", 0, "-o", "m.elm")
    expected = regressor(BY_FLAG[family].name, n_hidden=10, encoder=TableEncoder()).fit(
        frame.drop(columns="y"), frame.y
    )
    predicted = table(cli("predict", "m.elm", name))
    assert_allclose([predicted.lower, predicted.upper], expected.predict_interval(frame), atol=1e-6)


def test_users_text_stays_text(cli):
    frame = FRAME.assign(y=np.where(y > 0, "=1+1", "<b>$\\x{$"), note="@cmd").rename(
        columns={"a": "<script>\x1b[31m"}
    )
    frame.to_csv("d.csv", index=False)
    done = cli(
        "fit", "d.csv", "--target", "y", "--model", "elm", "-o", "m.elm", "--report", "r.html"
    )
    page = Path("r.html").read_text(encoding="utf-8")
    assert (
        "&lt;script&gt;" in page
        and "<script" not in page
        and "http" not in page.replace("http-equiv", "")
    )
    assert "\x1b" not in page + done.output and r"\x1b" in cli("inspect", "m.elm").stdout
    predicted = table(cli("predict", "m.elm", "d.csv", "--keep", "note"))
    assert set(predicted.prediction) == {"'=1+1", "<b>$\\x{$"} and set(predicted.note) == {"'@cmd"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("fit", "absent.csv"), "no file"),
        (("fit", "d.csv", "--target", "yy"), "Did you mean 'y'"),
        (("fit", "d.csv", "--set", "n_hidden=0"), "n_hidden must be"),
        (("fit", "d.csv", "-o", "./d.csv"), "Refusing"),
        (("fit", "d.csv", "-o", "x", "--report", "x"), "Two outputs"),
        (("fit", "d.csv", "-o", "absent/m.elm"), "folder does not exist"),
        (("fit", "m.elm"), "damaged, or in a format"),
        (("predict", "d.csv", "d.csv"), "not a model file"),
        (("predict", "m.elm", "d.csv", "-o", "m.elm"), "Refusing"),
        (("predict", "m.elm", "bad.csv", "-o", "new.csv"), "Line 2, column 'b'"),
        (("update", "m.elm", "bad.csv"), "Line 2, column 'b'"),
        (("simulate", "m.elm", "d.csv"), "not a dynamic model"),
    ],
)
def test_failures_name_the_cause_and_leave_files_whole(cli, fitted, arguments, message):
    Path("bad.csv").write_text("a,b,c,y\n1,oops,3,4\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in cli(*arguments, fails=True).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_compare(cli):
    FRAME.to_csv("d.csv", index=False)
    done = cli(
        "compare",
        "d.csv",
        "--folds",
        2,
        "--repeats",
        1,
        "--jobs",
        1,
        "-o",
        "s.csv",
        "--report",
        "r.html",
    )
    summary = pd.read_csv("s.csv").set_index("model")
    assert (
        len(summary) == len(FAMILIES) + 2
        and summary.failure.isna().all()
        and "Nadeau" in done.stdout
    )
    assert summary.test_error["AutoELM"] < summary.test_error["linear"]


def test_help_does_not_import_the_heavy_libraries():
    script = (
        "import sys; from stable_elm.cli.main import main; main(['fit', '--help'], "
        "standalone_mode=False); print(set(sys.modules) & {'sklearn', 'scipy', 'pyarrow'})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")


def test_predict_imports_only_what_it_uses(tmp_path):
    X = pd.DataFrame({"x": np.arange(9.0) ** 2})
    X.to_csv(data := tmp_path / "x.csv", index=False)
    stable_elm.save(stable_elm.ELMRegressor(3).fit(X, X.x), model := tmp_path / "m.elm")
    script = (
        "import sys; from stable_elm.cli.main import main; "
        "main(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, "predict", model, data]
    loaded = set(subprocess.check_output(command, text=True).split())
    unused = {"matplotlib", "jinja2", "numba", "onnx", "pyarrow.dataset", "sklearn.datasets"}
    assert "stable_elm.persist" in loaded
    assert not loaded & {*unused, "stable_elm.studies", "stable_elm.report"}

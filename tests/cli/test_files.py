"""What the commands make of a file's styles and rows, and the writes that must lose nothing."""

import errno
import io
import json
import os
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from support import FAMILIES, quick, regressor, surface

import stable_elm
from stable_elm import load, save
from stable_elm._runtime.files import locked
from stable_elm.io.writing import write_csv

X, y = surface(60)
FRAME = pd.DataFrame(X, columns=list("abc")).assign(y=y)
QUICK = ("--model", "elm", "--folds", 0, "-o", "m.elm")


def predictions(cli, text, *flags):
    printed = cli("predict", "m.elm", "-", *flags, stdin=text).stdout
    return pd.read_csv(io.StringIO(printed), keep_default_na=False)


@pytest.fixture
def fitted(cli):
    FRAME.to_csv("d.csv", index=False)
    cli("fit", "d.csv", *QUICK)


def test_the_training_files_styles_settle_a_later_files_doubts(cli):
    days = pd.date_range("2024-01-01", periods=60)
    rows = (f"{1 + i / 10:.3f}\t{i % 7},5\t{day:%d/%m/%Y}\t{i},5\n" for i, day in enumerate(days))
    cli("fit", "-", *QUICK, stdin="km\tage\tday\ty\n" + "".join(rows))
    cli("update", "m.elm", "-", stdin="km\tage\tday\ty\n2.000\t3\t11/01/2024\t10\n")
    plain = predictions(cli, "km,age,day\n4100,3,2024-02-01\n")
    assert plain.equals(predictions(cli, "km\tage\tday\n4.100\t3\t01/02/2024\n"))
    assert plain.prediction[0] == pytest.approx(31.5, abs=1)
    # A file in another form need not share the style.
    refused = cli("predict", "m.elm", "-", stdin="km,age,day\n4.100,3,2024-02-01\n", fails=True)
    assert "--decimal" in refused.stderr


def test_predict_writes_one_row_for_each_row(cli, fitted):
    found = predictions(cli, "a,b,c,id\n1,1,1,p\n,,,\n\n0,0,0,q\n,,,\n", "--keep", "id")
    assert found.id.tolist() == ["p", "", "q"]
    sheet = pd.DataFrame({"a": [1, None, 0], "b": [1, None, 0], "c": [1, None, 0]})
    sheet.to_excel("new.xlsx", index=False)
    printed = cli("predict", "m.elm", "new.xlsx").stdout
    assert_allclose(pd.read_csv(io.StringIO(printed)).prediction, found.prediction)
    cli("fit", "d.csv", "--drop", "b", "--drop", "c", *QUICK)
    assert len(predictions(cli, "a\n1\n\n0\n")) == 3


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize("name", [None, "run"])
def test_an_index_that_pandas_wrote_is_no_input(cli, suffix, name):
    if name and suffix != "parquet":
        name = "Unnamed: 0"
    frame = FRAME.set_axis(pd.Index(np.arange(60) * 7 % 45, name=name))
    getattr(frame, "to_" + suffix.replace("xlsx", "excel"))(f"d.{suffix}")
    assert json.loads(cli("fit", f"d.{suffix}", *QUICK, "--json").stdout)["inputs"] == list("abc")
    if name:
        used = json.loads(cli("fit", f"d.{suffix}", *QUICK, "--json", "--use", name).stdout)
        assert used["inputs"] == [name, *"abc"]


def test_unused_indices_of_a_sparse_file_are_no_inputs(cli):
    text = "".join(f"{i % 7}.5 1:{i}\n" for i in range(40)) + "1.5 99999:1\n"
    inputs = json.loads(cli("fit", "-", *QUICK, "--json", stdin=text).stdout)["inputs"]
    assert inputs == ["feature1", "feature99999"] and len(predictions(cli, "0 1:3\n")) == 1


def test_targets_on_different_rows_are_each_learned(cli):
    lines = [f"{x},{2 * x + 0.5}," if x % 2 else f"{x},,{-x / 4}" for x in range(16)]
    flags = ("--target", "p", "--target", "q", "--use", "x", "-o", "m.elm")
    assert "there are 0" in cli("fit", "-", *flags, stdin="\n".join(["x,p,q", *lines])).stderr
    predicted = stable_elm.load("m.elm").predict(pd.DataFrame({"x": [7.5]}))
    assert predicted[0] == pytest.approx([15.5, -1.875], abs=0.1)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_batch_that_would_overflow_is_refused(family):
    model = quick(family, drop_outliers=False).fit(X, y)
    before, huge = model.predict_interval(X), np.finfo(float).max
    for batch, name in (
        ((X[:2], [0, huge]), "y"),
        ((X[:2] * [1, -huge / 2, 1], y[:2]), "Column 'x1'"),
        ((X[:2], y[:2], [1, huge]), "sample_weight"),
    ):
        with pytest.raises(ValueError, match=f"{name} (holds a value of size|sums to)"):
            model.partial_fit(*batch)
    assert_allclose(model.predict_interval(X), before)


def test_a_model_that_would_not_load_is_not_saved(fitted):
    model, before = load("m.elm"), Path("m.elm").read_bytes()
    model._state.predictors[0].read_out.state.moments.mean[0] = np.inf
    with pytest.raises(ValueError, match=r"m\.elm: it holds NaN or infinity"):
        save(model, "m.elm")
    assert Path("m.elm").read_bytes() == before


def test_an_update_waits_for_another_and_both_count(cli, fitted):
    is_locked, other = threading.Event(), load("m.elm").partial_fit(FRAME[:7], y[:7])

    def slow_update():
        with locked("m.elm", pytest.fail):
            is_locked.set()
            threading.Event().wait(0.5)
            save(other, "m.elm")

    thread = threading.Thread(target=slow_update)
    thread.start()
    is_locked.wait()
    cli("update", "m.elm", "d.csv")
    thread.join()
    assert load("m.elm").n_samples_seen_ == 60 + 7 + 60
    assert sorted(path.name for path in Path().iterdir()) == ["d.csv", "m.elm"]


def test_a_write_protected_file_is_kept(cli, fitted):
    Path("m.elm").chmod(0o444)
    before = Path("m.elm").read_bytes()
    for command in (("update", "m.elm", "d.csv"), ("fit", "d.csv", *QUICK)):
        assert "m.elm: it is write-protected" in cli(*command, fails=True).stderr
    with pytest.raises(PermissionError):
        save(regressor("ELM").fit(X, y), "m.elm")
    assert Path("m.elm").read_bytes() == before


@pytest.mark.parametrize(
    "command",
    [
        ("predict", "m.elm", "d.csv", "-o", "out.parquet"),
        ("export", "m.elm", "-o", "out.onnx"),
        ("update", "m.elm", "d.csv", "-o", "out.elm"),
    ],
)
def test_a_failed_write_names_its_file(cli, fitted, command, monkeypatch):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    assert f"Cannot write {command[-1]}: No space" in cli(*command, fails=True).stderr
    assert sorted(path.name for path in Path().iterdir()) == ["d.csv", "m.elm"]


def test_carriage_returns_and_escape_codes_stay_text():
    class Terminal(io.BytesIO):
        def isatty(self):
            return True

    table, file, terminal = pa.table({"a\rb": ["x\r=1", "\x1b[2J"]}), io.BytesIO(), Terminal()
    for output in (file, terminal):
        write_csv([table], output)
    assert file.getvalue() == b'"a\rb"\n"x\r=1"\n\x1b[2J\n'
    assert terminal.getvalue() == b"a\\rb\nx\\r=1\n\\x1b[2J\n"

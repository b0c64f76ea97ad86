"""Running an export as its user would: onnxruntime, or a C compiler and ctypes."""

import ctypes
import json
import re
import shutil
import subprocess

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import stable_elm

FLAGS = ["-std=c99", "-Wall", "-Wextra", "-Wdouble-promotion", "-pedantic", "-Werror"]


def compile_c(*arguments):
    if shutil.which("gcc") is None:
        pytest.skip("needs gcc")
    done = subprocess.run(["gcc", *FLAGS, *arguments, "-lm"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:2000]


def c_library(model, path, **options):
    stable_elm.to_c(model, path, **options)
    compile_c("-shared", "-fPIC", path, "-o", path.with_suffix(".so"))
    return ctypes.CDLL(str(path.with_suffix(".so")))


def pointer(array):
    return None if array is None else array.ctypes.data_as(ctypes.c_void_p)


def as_numbers(column):
    is_date = pd.api.types.is_datetime64_any_dtype(column)
    return ((column - pd.Timestamp(0)).dt.total_seconds() if is_date else column).to_numpy(float)


def run_c(model, X, folder, coverage=None, dtype="float64"):
    """``out`` for each row, and ``outside`` if there is a coverage."""
    library = c_library(model, folder / "m.c", coverage=coverage, dtype=dtype)
    header = (folder / "m.h").read_text()
    cells = np.empty(X.shape, dtype)
    for i, (_, column) in enumerate(pd.DataFrame(X).items()):
        if listed := re.search(rf"M_LEVELS_{i} {{(.*?)\n}}", header, re.DOTALL):
            index = {level: k for k, level in enumerate(re.findall(r'"(.*)"', listed[1]))}
            cells[:, i] = [np.nan if pd.isna(cell) else index.get(cell, -1) for cell in column]
        else:
            cells[:, i] = as_numbers(column)
    out = np.empty((len(X), int(re.search(r"M_N_OUTPUTS (\d+)", header)[1])), dtype)
    for row, result in zip(cells, out, strict=True):
        library.m_predict(pointer(row), pointer(result))
    return out, coverage and np.array([library.m_outside(pointer(row)) for row in cells], bool)


def run_onnx(model, X, folder, coverage=None):
    """The outputs by name."""
    stable_elm.to_onnx(model, folder / "m.onnx", coverage=coverage)
    session = onnxruntime.InferenceSession(folder / "m.onnx", providers=["CPUExecutionProvider"])
    feed = {"X": X}
    if isinstance(X, pd.DataFrame):
        columns = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
        feed = {}
        if "X" in columns:
            feed["X"] = np.column_stack([as_numbers(X[name]) for name in columns["X"]])
        if "categories" in columns:
            feed["categories"] = X[columns["categories"]].fillna("").to_numpy(object)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def assert_exports_agree(model, X, folder, tolerance, coverage=0.9):
    expected = [model.predict(X), *model.predict_interval(X, coverage)]
    onnx, (out, outside) = run_onnx(model, X, folder, coverage), run_c(model, X, folder, coverage)
    by_target = out.reshape(len(X), -1, 3)
    for i, name in enumerate(("prediction", "lower", "upper")):
        assert onnx[name].shape == expected[i].shape
        for found in (onnx[name], by_target[:, :, i].reshape(expected[i].shape)):
            np.testing.assert_allclose(found, expected[i], rtol=0, atol=tolerance, err_msg=name)
    np.testing.assert_array_equal(onnx["outside"], model.outside_training(X))
    np.testing.assert_array_equal(outside, model.outside_training(X))


def run_c_plant(model, folder, u, y, is_measured=False, **options):
    """The step function's outputs after the first ``n_initial_`` samples. y may be None."""
    library, n = c_library(model, folder / "m.c", **options), model.n_initial_
    u = np.ascontiguousarray(u, float)
    y = None if y is None else np.ascontiguousarray(y, float)
    n_outputs = int(re.search(r"M_N_OUTPUTS (\d+)", (folder / "m.h").read_text())[1])
    state, out = np.zeros(100_000), np.zeros((len(u), n_outputs))
    library.m_start(pointer(state), pointer(u), pointer(y))
    for t in range(n, len(u)):
        previous = pointer(y[t - 1 :]) if is_measured else None
        assert library.m_step(pointer(state), pointer(u[t:]), previous, pointer(out[t:])) >= 0
    return out[n:].squeeze()

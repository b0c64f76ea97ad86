"""Writes that only a real process can show."""

import os
import subprocess
import sys

import pandas as pd
import pytest
from support import regressor, surface

from stable_elm import save

resource = pytest.importorskip("resource")


@pytest.fixture
def predict(tmp_path):
    X, y = surface(2000)
    frame = pd.DataFrame(X, columns=list("abc"))
    frame.to_parquet(tmp_path / "t.parquet")
    save(regressor("ELM", n_hidden=5).fit(frame, y), tmp_path / "m.elm")

    def run(*flags, **options):
        command = [
            sys.executable,
            "-B",
            "-m",
            "stable_elm",
            "predict",
            "m.elm",
            "t.parquet",
            *flags,
        ]
        return subprocess.run(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, **options)

    return run


def test_dev_stdout_adds_to_the_file_that_it_is_open_on(predict, tmp_path):
    with (tmp_path / "log").open("ab", buffering=0) as log:
        log.write(b"before\n")
        assert predict("--output", "/dev/stdout", stdout=log).returncode == 0
        log.write(b"after\n")
    lines = (tmp_path / "log").read_text().splitlines()
    assert (lines[0], len(lines), lines[-1]) == ("before", 2003, "after")


def test_an_unbuffered_write_that_is_cut_short_fails(predict, tmp_path):
    with (tmp_path / "out.csv").open("wb") as out:
        result = predict(
            stdout=out,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999)),
        )
    assert result.returncode == 1
    assert result.stderr == "Error: Cannot write standard output: File too large.\n"

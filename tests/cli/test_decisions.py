import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

LINEAR = ("--model", "elm", "--set", "n_hidden=0", "--set", "direct_links=true", "--folds", 0)


def table(result):
    return pd.read_csv(io.StringIO(result.stdout), dtype={"run": str})


@pytest.fixture
def runs(cli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"run": [f"r{i:03}" for i in range(40)], "Feed rate": rng.random(40)})
    frame = frame.assign(passes=rng.integers(1, 6, 40), tool=rng.choice(["=A", "B"], 40))
    frame["finish"] = 3 * frame["Feed rate"] + frame["passes"] + (frame["tool"] == "=A")
    frame.to_csv("d.csv", index=False)
    cli("fit", "d.csv", *LINEAR, "-o", "m.elm")
    return frame


def test_optimize_reads_its_limits_in_any_case(cli, runs):
    limits = "--bound", "feed RATE=0:2", "--constraint", "Feed rate + passes <= 4.5"
    done = cli("optimize", "m.elm", *limits)
    assert table(done).iloc[0, :4].tolist() == pytest.approx([2, 2, "'=A", 9], abs=1e-4)
    assert "Warning: The optimum lies outside the data: 'Feed rate'" in done.stderr
    found = table(cli("optimize", "m.elm", "--goal", "3.5", "--fix", "tool=B", "--fix", "passes=2"))
    assert found["Feed rate"][0] == pytest.approx(0.5, abs=1e-4)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--bound", "passes=3"), "needs LOW:HIGH"),
        (("--bound", "pases=1:3"), "Did you mean 'passes'"),
        (("--fix", "passes"), "needs COL="),
        (("--fix", "passes=1,5"), "needs a finite number"),
        (("--fix", "passes=1", "--fix", "Passes=2"), "twice"),
        (("--constraint", "passes > 7"), "cannot be met"),
        (("-o", "m.elm"), "Refusing to write"),
    ],
)
def test_a_bad_flag_is_named(cli, runs, flags, message):
    assert message in cli("optimize", "m.elm", *flags, fails=True).stderr


def test_suggest_names_its_candidates(cli, runs):
    assert len(table(cli("suggest", "m.elm", "--n", 2))) == 2
    runs.drop(columns="passes").to_csv("c.csv", index=False)
    flags = "--candidates", "c.csv", "--fix", "passes=5", "--keep", "run"
    found = table(cli("suggest", "m.elm", "--n", 3, *flags))
    assert len(found.merge(runs, on="run").query("abs(`Feed rate_x` - `Feed rate_y`) < 1e-9")) == 3


def test_explain_and_sensitivity_write_tables_and_pages(cli, runs, tmp_path):
    flags = "--background", "d.csv", "--keep", "run", "--report", "e.html"
    found = table(cli("explain", "m.elm", "d.csv", *flags))
    assert_allclose(found["passes"], runs["passes"] - runs["passes"].mean(), atol=1e-4)
    assert_allclose(found.iloc[:, 1:].sum(axis=1), runs["finish"], atol=1e-4)
    found = table(cli("sensitivity", "m.elm", "--bound", "Feed rate=0:1", "--report", "s.html"))
    assert_allclose(found["total"], np.array([0.75, 2, 0.25]) / 3, atol=0.01)
    assert all("<img" in (tmp_path / name).read_text() for name in ("e.html", "s.html"))

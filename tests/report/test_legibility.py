"""A report can be read: its tick labels, its spectra, and its tables' numbers."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from support import regressor

from stable_elm.evaluation.validate.responses import Response, column_importances, spectrum_in
from stable_elm.report import drawing
from stable_elm.report.decision_page import write_round_page
from stable_elm.report.ticks import space_ticks

GRIDS = {
    "dates": np.arange("2019-01", "2021-01", dtype="M8[M]").astype("M8[us]"),
    "hours": np.arange("2020-01-01T00", "2020-01-03T00", dtype="M8[h]").astype("M8[us]"),
    "long numbers": np.linspace(-900_000, -100_000, 9),
    "names alike at the start": np.array([f"North warehouse, bay {k}" for k in range(10)], object),
    "and at the end": np.array([f"{'a' * 30}{k}{'z' * 30}" for k in range(4)], object),
}


def drawn_ticks(draw, *data):
    ax = Figure((3.5, 5), layout="constrained").subplots()
    draw(ax, *data)
    space_ticks([ax])
    ax.figure.draw_without_rendering()
    low, high = ax.get_xlim()
    return [text for text in ax.get_xticklabels() if low <= text.get_position()[0] <= high]


@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
def test_no_label_repeats_or_overlaps(grid):
    response = Response("x", grid, {"y": np.arange(len(grid))}, "y")
    texts = drawn_ticks(drawing.response_curve, response)
    assert len({text.get_text() for text in texts}) == len(texts) > 1
    assert all(a.get_window_extent().x1 < b.get_window_extent().x0 for a, b in pairwise(texts))
    assert grid.dtype != object or len(texts) == len(grid)


def test_small_shares_get_their_decimals():
    texts = drawn_ticks(drawing.importances, {"a": 0.012, "b": 0.004})
    assert {"0%", "0.2%", "1%"} <= {text.get_text() for text in texts}


@pytest.mark.parametrize("is_smooth", [True, False])
def test_a_spectrum_counts_as_one_input_and_numbered_features_do_not(is_smooth):
    rng = np.random.default_rng(0)
    level, heat = rng.normal(size=(2, 200))
    channels = is_smooth * level[:, None] + rng.normal(0, 0.3, (200, 40))
    X = pd.DataFrame(channels, columns=[f"{nm} nm" for nm in range(1000, 920, -2)]).assign(t2=heat)
    model = regressor("ELM", n_hidden=0, direct_links=True).fit(X, 2 * channels.mean(axis=1) + heat)
    found = spectrum_in(model, X)
    assert bool(found) == is_smooth
    if found:
        assert found.positions.tolist() == list(range(922, 1002, 2))
        shares = column_importances(model, X, found)  # the variances are 4 and 1
        assert shares == pytest.approx({"922 nm to 1000 nm": 0.8, "t2": 0.2}, abs=0.06)


def test_a_users_column_is_not_taken_for_a_score_of_the_same_name(tmp_path):
    runs = pa.table({"coverage": [85.5], "auc": [0.0004], "dry_time": [3.0]})
    write_round_page(tmp_path / "round.html", runs, None, None, [])
    page = (tmp_path / "round.html").read_text(encoding="utf-8")
    assert all(f">{text}<" in page for text in ("coverage", "85.5", "0.0004", "dry_time"))

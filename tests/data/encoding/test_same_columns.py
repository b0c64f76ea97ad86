"""A column means the same in Python and on the command line."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import classifier, regressor

from stable_elm import DataWarning, TableEncoder, load, read_table, save
from stable_elm.data.encoding.identifiers import identifiers
from stable_elm.io.columns import plain_table, plain_targets

rng = np.random.default_rng(5)
N = 240
FLOW = rng.uniform(1, 9, N).round(2)
y = 2 * FLOW + rng.normal(0, 0.2, N)


@pytest.mark.parametrize(
    ("name", "column", "effect", "is_left_out"),
    [
        ("ticket", np.arange(1, N + 1), 0, True),
        ("SampleID", rng.permutation(N) + 500, 0, True),
        ("order_id", rng.choice(10**8, N, replace=False), 0, True),
        ("street", [f"{i % 200} High St" for i in range(N)], 0, True),
        ("hour", np.arange(N), 0, False),
        ("charge", np.arange(N), 0.05, False),
        ("index", rng.integers(200, 900, N), 0.01, False),
        ("pipe_id", rng.uniform(20, 90, N).round(2), 0.1, False),
    ],
)
def test_identifiers_are_told_by_their_values(name, column, effect, is_left_out):
    table = plain_table(pd.DataFrame({"flow": FLOW, name: column}))
    target = y + effect * column if effect else y
    assert identifiers(table, plain_targets(target, N)) == [name] * is_left_out


def test_many_small_levels_stay_if_they_matter_and_copies_prove_nothing():
    shop = np.arange(N) % 60
    table = plain_table(pd.DataFrame({"flow": FLOW, "shop": [f"s{i}" for i in shop]}))
    assert identifiers(table, plain_targets(y + rng.normal(0, 2, 60)[shop], N)) == []
    twice = np.tile(np.arange(60), 2)
    assert identifiers(table.take(twice), plain_targets(y[twice], 120)) == ["shop"]


def test_both_doors_give_one_model_and_use_keeps_a_column(cli):
    frame = pd.DataFrame({"no": range(N), "flow": FLOW.astype(object), "y": y})
    frame.loc[[3, 8], "flow"] = "off-line"
    frame.to_csv("d.csv", index=False)
    cli(
        "fit",
        "d.csv",
        "--model",
        "elm",
        "--set",
        "n_hidden=0",
        "--set",
        "direct_links=True",
        "-o",
        "m.elm",
    )
    read = pd.read_csv("d.csv")
    model = regressor("ELM", n_hidden=0, direct_links=True, encoder=TableEncoder())
    with pytest.warns(DataWarning, match="'off-line' counts as missing|identifiers"):
        model.fit(read[["no", "flow"]], read.y)
    new = pd.DataFrame({"no": [9000, 9001], "flow": [2.0, 8.0]})
    assert_allclose(model.predict(new), [4, 16], atol=0.1)
    assert_allclose(load("m.elm").predict(new), model.predict(new), atol=1e-3)
    assert len(cli("predict", "m.elm", "d.csv").stdout.splitlines()) == N + 1
    assert_array_equal(TableEncoder(use=["no"]).fit_transform(read[["no", "y"]])[:, 0], range(N))


def test_a_censored_value_is_no_blank():
    with pytest.raises(ValueError, match=r"'flow': '<0\.5' is not a number"):
        TableEncoder().fit(pd.DataFrame({"flow": [*map(str, FLOW), "<0.5"]}))


@pytest.mark.parametrize(("others", "expected"), [("ZA BW", "NA"), ("pear plum", None)])
def test_na_among_labels_like_it_is_a_label(others, expected, tmp_path):
    lines = [f"{label},{i}" for i, label in enumerate([*others.split(), "NA"] * 5)]
    (tmp_path / "d.csv").write_text("\n".join(["kind,x", *lines]))
    assert read_table(tmp_path / "d.csv")["kind"][2].as_py() == expected


@pytest.mark.filterwarnings("error", "ignore:.*look alike")
def test_a_level_or_a_label_in_another_case_is_the_known_one():
    encoder = TableEncoder().fit(pd.DataFrame({"unit": ["Deep Well", "mW", "MW"] * 4}))
    found = encoder.transform(pd.DataFrame({"unit": ["Deep Well", "deep  well ", "DEEPWELL"]}))
    assert (found == found[0]).all() and found.sum() == 3
    with pytest.warns(UserWarning, match="'mw'"):
        assert not encoder.transform(pd.DataFrame({"unit": ["mw"]})).any()
    model = classifier("ELM").fit(FLOW[:, None], np.where(y > 10, "High", "Low"))
    assert model.partial_fit([[8.0]], ["high "]).classes_.tolist() == ["High", "Low"]


@pytest.mark.filterwarnings("error")
def test_a_rare_spelling_in_training_is_the_common_level():
    clean = pd.DataFrame({"site": ["North", "South"] * 20})
    typed = pd.DataFrame({"site": ["north ", *clean.site[1:]]})
    with pytest.warns(DataWarning, match="'north ' as 'North'"):
        encoded = TableEncoder().fit_transform(typed)
    assert_array_equal(encoded, TableEncoder().fit_transform(clean))


def test_addresses_leave_no_trace_in_a_file(tmp_path):
    frame = pd.DataFrame({"flow": FLOW, "home": [f"{i % 150} Mill Lane" for i in range(N)]})
    with pytest.warns(DataWarning, match="identifiers"):
        save(regressor("ELM", encoder=TableEncoder()).fit(frame, y), tmp_path / "m.elm")
    assert b"Mill Lane" not in (tmp_path / "m.elm").read_bytes()


def test_the_limit_on_classes_holds_in_later_batches():
    model = classifier("ELM", n_hidden=2).fit(FLOW[:, None], np.arange(N) % 3)
    with pytest.raises(ValueError, match="limit is 1,000 classes"):
        model.partial_fit(np.ones((1200, 1)), np.arange(1200))
    assert len(model.classes_) == 3

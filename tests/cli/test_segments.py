"""Where a model fails: its bias, its scores by segment and over time, and its cost."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from support import classifier, regressor

from stable_elm import TableEncoder, load, save, validate

rng = np.random.default_rng(0)
SALES = pd.DataFrame(
    {
        "sold": pd.date_range("2020-01-01", periods=400),
        "area": rng.uniform(50, 200, 400).round(),
        "town": rng.choice(["Ayr", "Bath", "Cork"], 400),
    }
)
SALES["price"] = 2 * SALES.area + rng.normal(0, 5, 400)


def later_sales(rise):
    """The model knows the first half. In the second, prices in Cork have risen."""
    inputs = ["sold", "area"]
    model = regressor("ELM", encoder=TableEncoder(), n_hidden=0, direct_links=True)
    save(model.fit(SALES[inputs][:200], SALES.price[:200], time=False), "m.elm")
    later = SALES[200:].assign(price=lambda t: t.price + rise * (t.town == "Cork"))
    later.to_csv("later.csv", index=False)
    return later.assign(miss=later.price - model.predict(later[inputs]))


def segments(cli, column):
    said = json.loads(cli("evaluate", "m.elm", "later.csv", "--by", column, "--json").stdout)
    return [row for row in said["segments"] if row["by"] == column]


@pytest.mark.parametrize("rise", [60, 0])
def test_the_bias_overall_by_town_and_over_time(cli, rise):
    later = later_sales(rise)
    result = cli("evaluate", "m.elm", "later.csv", "--by", "Town", "--json")
    said = json.loads(result.stdout)
    assert said["scores"][0]["bias"] == pytest.approx(later.miss.mean())
    assert ("low on average" in result.stderr) == bool(rise)
    found = pd.DataFrame(said["segments"])
    towns = found[found.by == "town"].set_index("segment")
    assert towns.bias.to_dict() == pytest.approx(later.groupby("town").miss.mean().to_dict())
    assert towns.rmse["Cork"] ** 2 == pytest.approx(np.mean(later.miss[later.town == "Cork"] ** 2))
    times = found[found.by == "sold"]
    assert times.segment.iloc[0] == "2020-07-19 to 2020-08-12"
    assert times.bias.tolist() == pytest.approx(later.miss.to_numpy().reshape(8, 25).mean(axis=1))


def test_segments_keep_to_their_rows_when_some_are_skipped_or_blank(cli):
    later = later_sales(60)
    later.loc[later.index[::7], "price"], later.loc[later.index[::9], "town"] = np.nan, None
    later.drop(columns="miss").to_csv("later.csv", index=False)
    found = {row["segment"]: row["bias"] for row in segments(cli, "town")}
    scored = later.dropna(subset="price").fillna({"town": "(blank)"})
    assert found == pytest.approx(scored.groupby("town").miss.mean().to_dict())


def test_of_many_labels_the_worst_is_not_hidden_among_the_others(cli):
    later = later_sales(0).drop(columns="miss").assign(agent=[f"a{k // 2}" for k in range(200)])
    later.loc[later.agent == "a77", "price"] += 40
    later.to_csv("later.csv", index=False)
    rows = segments(cli, "agent")
    assert (rows[0]["segment"], rows[-1]["segment"]) == ("a77", "(71 others)")
    assert sum(row["rows"] for row in rows) == 200


def test_a_fit_is_the_same_with_segments_of_a_dropped_column(cli):
    SALES[["area", "price", "town"]].to_csv("sales.csv", index=False)
    fit = "fit", "sales.csv", "--model", "elm", "--drop", "town", "--json"
    plain, split = (json.loads(cli(*fit, *by).stdout) for by in ([], ["--by", "town"]))
    assert plain | {"segments": split["segments"]} == split and not plain["segments"]
    sizes = {row["segment"]: row["rows"] for row in split["segments"]}
    assert sizes == dict(SALES.town.value_counts())
    assert "twon" in cli(*fit, "--by", "twon", fails=True).stderr


@pytest.mark.parametrize("inputs", [["sold", "area"], ["area"]])
def test_only_dated_rows_are_scored_over_time(inputs):
    result = validate(
        regressor("ELM", encoder=TableEncoder()), SALES[inputs], SALES.price, n_folds=2
    )
    assert ("Over time, by 'sold'" in str(result)) == ("sold" in inputs)


@pytest.mark.parametrize("share", [0.1, 0.4, 0.8, 0])
def test_the_cost_is_of_the_models_own_event_and_agrees_with_the_headline(cli, monkeypatch, share):
    monkeypatch.setattr("stable_elm.cli.jobs.evaluating._MOST_ROWS_FOR_BASELINES", 120)
    rng = np.random.default_rng(1)

    def parts(share_of_bad):
        is_bad = rng.random(300) < share_of_bad
        return pd.DataFrame({"x": rng.normal(2 * is_bad), "y": np.where(is_bad, "bad", "good")})

    known, new = parts(0.1), parts(share)
    save(classifier("ELM").fit(known[["x"]], known.y), "m.elm")
    new.to_csv("new.csv", index=False)
    is_flagged, is_bad = load("m.elm").predict_proba(new[["x"]])[:, 0] > 2 / 9, new.y == "bad"
    cost = 7 * np.sum(is_bad & ~is_flagged) + 2 * np.sum(~is_bad & is_flagged)
    job = "evaluate", "m.elm", "new.csv", "--cost", "7:2"
    assert re.search(r"that costs ([\d,]+),", cli(*job).stdout)[1] == f"{cost:,}"
    own, constant, _ = json.loads(cli(*job, "--json").stdout)["scores"]
    assert own["cost"] == cost
    if share:  # the baseline saw a sample, but its cost is for all the rows
        expected = 7 * is_bad.sum() if share < 0.5 else 2 * (~is_bad).sum()
        assert constant["cost"] == pytest.approx(expected)


def test_a_column_that_is_mostly_zero_has_a_segment_for_zero(cli):
    rain = np.where(np.arange(200) < 160, 0, np.arange(200))
    later_sales(0).drop(columns="miss").assign(rain=rain).to_csv("later.csv", index=False)
    sizes = {row["segment"]: row["rows"] for row in segments(cli, "rain")}
    assert sizes == {"0": 160, "160 to 174": 15, "175 to 199": 25}


def test_evaluate_remembers_a_stated_time_and_a_column_of_numbered_labels(cli):
    table = SALES[["area", "price"]].assign(lot=np.arange(400) // 2, shop=np.arange(400) % 40)
    table.to_csv("later.csv", index=False)
    roles = "--target", "price", "--time", "lot", "--categorical", "shop"
    cli("fit", "later.csv", *roles, "--model", "elm", "--folds", "0", "-o", "m.elm")
    said = cli("evaluate", "m.elm", "later.csv", "--by", "shop").stdout
    assert "Over time, by 'lot'" in said and "(11 others)" in said


def test_long_keys_stay_apart_and_numbers_can_be_labels(cli):
    keys = 1234567890123456789 + np.arange(200) % 3
    later = later_sales(0).drop(columns="miss").assign(key=keys, shop=np.arange(200) % 50)
    later.to_csv("later.csv", index=False)
    assert [row["segment"] for row in segments(cli, "key")] == list(map(str, keys[:3]))
    job = "evaluate", "m.elm", "later.csv", "--by", "shop"
    assert (
        "0 to 5" in cli(*job).stdout and "(21 others)" in cli(*job, "--categorical", "shop").stdout
    )


def even_classes(first, later):
    x = np.random.default_rng(0).normal(size=300)
    y = np.where(x + np.sin(np.arange(300)) < -0.15, first, later)  # 45% are the first
    (table := pd.DataFrame({"x": x, "w": 1 / 300, "y": y})).to_csv("d.csv", index=False)
    return table


def test_costs_are_not_put_on_a_guess_between_even_classes(cli):
    table, fit = (
        even_classes("churned", "stayed"),
        ("fit", "d.csv", "--model", "elm", "-o", "m.elm"),
    )
    assert "--event" in cli(*fit, "--cost", "4:1", fails=True).stderr
    assert "'chruned'" in cli(*fit, "--cost", "4:1", "--event", "chruned", fails=True).stderr
    assert "rows of 'churned'" in cli(*fit, "--cost", "4:1", "--event", "Churned").stdout
    model, X = load("m.elm"), table[["x", "w"]]
    assert ((model.predict(X) == "churned") == (model.predict_proba(X)[:, 0] > 0.2)).all()
    said = cli("evaluate", "m.elm", "d.csv", "--cost", "9:1", "--weight", "w").stdout
    share = np.mean(table.y == "churned")
    assert "by its weight" in said and f"of the {share:.4g} rows of 'churned'" in said


@pytest.mark.parametrize("classes", [("No", "Yes"), (0, 1)])
def test_a_plain_yes_is_the_event_of_even_classes(cli, classes):
    even_classes(*classes)
    said = cli("fit", "d.csv", "--model", "elm", "--cost", "4:1", "--folds", "0").stderr
    assert f"It predicts {classes[1]!r} wherever" in said


@pytest.mark.parametrize("step", [1, -1])
def test_monitor_says_when_rows_are_not_in_time_order(cli, step):
    later_sales(0)
    SALES[:200][::step].to_csv("later.csv", index=False)
    assert ("not in the order of 'sold'" in cli("monitor", "m.elm", "later.csv").stderr) == (
        step < 0
    )

import io
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

import stable_elm

GOAL = "--goal", "strength=max"


def printed(result):
    return pd.read_csv(io.StringIO(result.stdout))


@pytest.fixture
def runs():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"Run": range(1, 11), "heat": rng.integers(20, 80, 10)})
    frame = frame.assign(pH=rng.uniform(5, 8, 10).round(1), charge=["+ve", "-ve"] * 5)
    return frame.assign(strength=(frame.heat / 10 - (frame.pH - 6) ** 2).round(2), notes=None)


def test_a_first_design_of_a_mixture(cli):
    bounds = [part for name in "abc" for part in ("--bound", f"{name}=0:1:0.01")]
    sheet = printed(cli("suggest", *GOAL, *bounds, "--constraint", "a + b + c = 1", "--n", 12))
    percent = sheet[list("abc")].to_numpy() * 100
    assert np.allclose(percent, percent.round()) and (percent.round().sum(axis=1) == 100).all()
    assert pdist(percent).min() > 20 and sheet["strength"].isna().all()
    sheet.to_csv("s.csv", index=False)  # no results yet, and the limits are not typed again
    more = printed(cli("suggest", "s.csv", *GOAL, "--n", 3))[list("abc")]
    assert np.allclose(more.sum(axis=1), 1) and pdist(more).min() > 0.1


def test_a_sheet_with_only_a_header_keeps_its_columns(cli):
    Path("s.csv").write_text("Run;dose;strength;notes\n")
    cli("suggest", "s.csv", *GOAL, "--bound", "dose=0.5:1.5:1", "--n", 2, "-o", "s.csv")
    header, *lines = Path("s.csv").read_text().splitlines()
    assert sorted(line[2:] for line in lines) == ["0,5;;", "1,5;;"]
    assert [line[0] for line in lines] == ["1", "2"] and header == "Run;dose;strength;notes"


def test_a_csv_file_keeps_every_byte_and_its_style(cli, runs):
    runs.loc[3, "notes"] = "Ölig; zäh"
    body = "Versuch 7\r\n\r\n" + runs.to_csv(
        index=False, sep=";", decimal=",", lineterminator="\r\n"
    )
    Path("s.csv").write_bytes(before := body.encode("cp1252"))
    cli("suggest", "s.csv", *GOAL, "--n", 2, "-o", "s.csv")
    assert Path("s.csv").read_bytes().startswith(before)
    new = stable_elm.read_table("s.csv").to_pandas()[10:]
    assert new["Run"].tolist() == [11, 12] and new["strength"].isna().all()
    assert set(new["charge"]) <= {"+ve", "-ve"} and (new["heat"] % 1 == 0).all()
    assert new["pH"].between(5, 8).all() and new["pH"].equals(new["pH"].round(1))


def test_excel_holds_numbers_as_numbers_and_text_as_text(cli, runs):
    runs.assign(notes="=1+1").to_csv("s.csv", index=False)
    cli("suggest", "s.csv", *GOAL, "--n", 1, "-o", "a.xlsx")
    cli("suggest", "a.xlsx", *GOAL, "--n", 1, "-o", "a.xlsx")
    sheet = openpyxl.load_workbook("a.xlsx").active
    rows = list(sheet.values)[1:]
    assert rows[:10] == list(runs.assign(notes="=1+1").itertuples(index=False, name=None))
    assert sheet["F2"].data_type == "s" and rows[10][1:4] != rows[11][1:4]


def test_no_measurement_is_overwritten(cli, runs):
    runs.to_csv("s.csv", index=False)
    for _ in range(2):
        cli("suggest", "s.csv", *GOAL, "--n", 1, "-o", "next.csv")
    pd.read_csv("next.csv").fillna({"strength": 7.7}).to_csv("next.csv", index=False)
    assert "holds results" in cli("suggest", "s.csv", *GOAL, "-o", "next.csv", fails=True).stderr
    runs.assign(notes="=A1").to_excel("other.xlsx", index=False)
    assert "formulas" in cli("suggest", "s.csv", *GOAL, "-o", "other.xlsx", fails=True).stderr


def test_a_failed_corner_is_a_run_and_a_strange_word_is_refused(cli, runs):
    runs = runs.drop(columns="Run").astype({"strength": object})
    runs.loc[10] = [runs.heat.max(), runs.pH.max(), "+ve", "Gelled", None]
    runs.to_csv("s.csv", index=False)
    assert "--failed 'Gelled'" in cli("suggest", "s.csv", *GOAL, fails=True).stderr
    done = cli("suggest", "s.csv", *GOAL, "--failed", "gelled", "--n", 1)
    assert "10 done, 0 pending, 1 failed" in done.stderr


def test_percentages_and_other_measurements(cli, runs):
    runs.assign(heat=runs.heat.astype(str) + "%", mass=runs.pH * 2).to_csv("s.csv", index=False)
    new = printed(cli("suggest", "s.csv", *GOAL, "--bound", "heat=90:95:5", "--n", 1)).iloc[-1]
    assert new["heat"] in ("90%", "95%") and np.isnan(new["mass"])


def test_a_goal_may_be_an_expression(cli):
    price = np.arange(1, 10)
    pd.DataFrame({"price": price, "sales": 100 - 10 * price}).to_csv("s.csv", index=False)
    best = printed(cli("optimize", "s.csv", "--goal", "price * sales=max"))
    assert best[["price", "price * sales"]].iloc[0].tolist() == pytest.approx([5, 250], abs=1)


def test_a_model_remembers_its_files_pending_runs(cli, runs):
    runs[["heat", "pH", "strength"]].to_csv("s.csv", index=False)
    for _ in range(2):
        cli("fit", "s.csv", "--folds", 0, "-o", "m.elm")
        new = printed(cli("suggest", "m.elm", "--n", 1, "--bound", "pH=5:8:1"))[["heat", "pH"]]
        pd.concat([pd.read_csv("s.csv"), new]).to_csv("s.csv", index=False)
    assert not pd.read_csv("s.csv").duplicated().any()


def test_runs_in_fives_are_followed_in_fives_and_a_days_number_is_no_setting(cli, runs):
    runs.insert(1, "Date", [46100, 46100, 46101, 46101, 46101, 46107, 46107, 46108, 46108, 46110])
    runs.assign(heat=[20, 25, 40, 45, 50, 60, 65, 70, 80, 35]).to_csv("s.csv", index=False)
    new = printed(cli("suggest", "s.csv", *GOAL, "--n", 6))[10:]
    assert (new["heat"] % 5 == 0).all() and new["Date"].isna().all()


def test_levels_that_look_alike_are_asked_about(cli, runs):
    runs.assign(charge=["Co", "Ni", "CO", "Ni", "Co"] * 2).to_csv("s.csv", index=False)
    assert "both 'Co' and 'CO'" in cli("suggest", "s.csv", *GOAL, fails=True).stderr
    assert len(printed(cli("suggest", "s.csv", *GOAL, "--n", 1, "--use", "charge"))) == 11

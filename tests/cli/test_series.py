import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import PENGUINS, ROOT

from stable_elm import load

SALES, REACTOR = (ROOT / "examples" / name for name in ("sales.csv", "reactor.csv"))


def table_of(result):
    return pd.read_csv(io.StringIO(result.stdout))


def test_a_series_from_file_to_dated_forecast(cli):
    sales = pd.read_csv(SALES).rename(columns={"month": "Periode"})
    sales[:90].to_csv("d.csv", index=False)
    done = cli("identify", "d.csv", "--season", 12, "-o", "m.elm", "--json")
    score = json.loads(done.stdout)["scores"][0]
    assert score["last_season_rmse"] == pytest.approx(
        np.sqrt(np.mean((np.resize(sales.sales[55:67], 23) - sales.sales[67:90]) ** 2))
    )
    assert (
        "samples from continuing"
        in cli("update", "m.elm", "-", stdin=sales[91:].to_csv(index=False), fails=True).stderr
    )
    cli("update", "m.elm", "-", stdin=sales[90:].to_csv(index=False))
    table = table_of(cli("forecast", "m.elm", "--horizon", 2, "--report", "r.html"))
    assert table.time.tolist() == ["2026-01-01", "2026-02-01"]
    assert_allclose(table.prediction, load("m.elm").forecast(2)["prediction"])
    assert "repeating the last season" in Path("r.html").read_text(encoding="utf-8")
    assert (
        "has no inputs"
        in cli("forecast", "m.elm", "--horizon", 2, "--inputs", "d.csv", fails=True).stderr
    )


def test_two_seasons_give_a_forecast_and_an_unused_date_column_does_no_harm(cli):
    sales = pd.read_csv(SALES)[:26]
    done = cli("identify", "-", "--season", 12, "-o", "m.elm", stdin=sales.to_csv(index=False))
    assert "not scored" in done.stderr
    assert table_of(cli("forecast", "m.elm", "--horizon", 1)).time[0] == "2020-03-01"
    log = sales.assign(month=["2020-01-01", "2020-01-09"] * 13, price=np.arange(26) % 5)
    flags = "--target", "sales", "--input", "price", "--output-lags", 1, "--input-lags", 1
    assert "Time: none" in cli("identify", "-", *flags, stdin=log.to_csv(index=False)).stderr


def test_a_log_from_file_to_corrected_sensor(cli):
    log = pd.read_csv(REACTOR)
    for name, rows in {"old": log[:2000], "fine": log[2000:2400], "late": log[2400:2900]}.items():
        rows.to_csv(f"{name}.csv", index=False)
    cli(
        "identify",
        "old.csv",
        "--output-lags",
        0,
        "--model",
        "staelm",
        "-o",
        "m.elm",
        "--report",
        "r.html",
    )
    inputs = log[2000:2400].drop(columns="purity").to_csv(index=False)
    run = table_of(cli("simulate", "m.elm", "-", stdin=inputs))
    assert np.nanstd((run.simulated - log.purity[2000:2400].to_numpy())[60:]) < 0.3
    assert_allclose(
        table_of(cli("forecast", "m.elm", "--horizon", 99, "--inputs", "fine.csv")).prediction[60:],
        run.simulated[60:99],
    )
    assert "judged by their inputs alone" in cli("monitor", "m.elm", "-", stdin=inputs).stderr
    cli("monitor", "m.elm", "fine.csv")
    cli("monitor", "m.elm", "-", stdin=log[2001:2020].to_csv(index=False))  # purity is all blank
    done = cli("monitor", "m.elm", "late.csv", "--report", "r.html", fails=True)
    assert done.exit_code == 3 and "measures lower than predicted" in table_of(done).reason.iloc[-1]
    cli("update", "m.elm", "late.csv", "--offset-only", "--new-record")
    assert json.loads(cli("inspect", "m.elm", "--json").stdout)["offset"][0] == pytest.approx(
        -0.6, abs=0.15
    )
    cli("monitor", "m.elm", "late.csv")


def test_a_table_model_is_monitored_and_corrected(cli):
    penguins = pd.read_csv(PENGUINS).sample(frac=1, random_state=0)
    cli("fit", PENGUINS, "--target", "body_mass_g", "--model", "elm", "-o", "m.elm")
    penguins.assign(body_mass_g=penguins.body_mass_g + 800).to_csv("d.csv", index=False)
    done = cli("monitor", "m.elm", "d.csv", fails=True)
    assert done.exit_code == 3 and len(table_of(done)) == 344
    cli("update", "m.elm", "d.csv", "--offset-only")
    assert abs(table_of(cli("monitor", "m.elm", "d.csv")).bias.iloc[-1]) < 150
    inputs = penguins.drop(columns="body_mass_g").to_csv(index=False)
    assert table_of(cli("monitor", "m.elm", "-", stdin=inputs)).bias.isna().all()

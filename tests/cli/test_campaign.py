"""A campaign over several rounds: its stored definition, and the scientist's own workbook."""

import io
import tomllib
from copy import copy
from datetime import time, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.formatting.rule import ColorScaleRule
from openpyxl.styles import Font, PatternFill
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.table import Table

from stable_elm import suggest
from stable_elm.cli.jobs.suggesting import Round
from stable_elm.io.workbook import OwnWorkbook


def printed(result):
    return pd.read_csv(io.StringIO(result.stdout))


def definition(name="runs"):
    return tomllib.loads(Path(f"{name}.campaign.toml").read_text())


def gloss(resin, heat, hold, primer):
    return (
        90
        - (100 * resin - 52) ** 2 / 9
        - (heat - 70) ** 2 / 40
        + hold / timedelta(hours=4)
        + 4 * (primer == "zinc")
    )


def own_workbook(path):
    book, rng = openpyxl.Workbook(), np.random.default_rng(0)
    sheet = book.active
    sheet.title = "Trial 7"
    sheet.append(["Run", "resin", "heat", "hold", "primer", "dose", "gloss", "notes"])
    for k in range(2, 12):
        run = (
            (40 + 2 * (3 * k % 11)) / 100,
            40 + 5 * (4 * k % 11),
            timedelta(hours=2 + 7 * k % 9),
            ["zinc", "epoxy"][k % 2],
        )
        sheet.append([k - 1, *run, f"=B{k}*C{k}", round(gloss(*run) + rng.normal(0, 0.3), 1)])
        sheet.cell(k, 2).number_format, sheet.cell(k, 7).number_format = "0%", "0.0"
        sheet.cell(k, 3).fill = PatternFill("solid", fgColor="FFFFF2CC")
    for cell in sheet[1]:
        cell.font = Font(bold=True)
    sheet["G11"].font = Font(color="FFFF0000", strike=True)
    sheet["H2"], sheet["H2"].hyperlink = "spectrum", "spectra/run1.pdf"
    sheet.conditional_formatting.add(
        "G2:G11", ColorScaleRule("min", None, "F8696B", end_type="max", end_color="63BE7B")
    )
    sheet.add_data_validation(DataValidation("list", '"zinc,epoxy"', sqref="E2:E11"))
    sheet.add_table(Table(displayName="Runs", ref="A1:H11"))
    book.create_sheet("Summary").append(["Best", "=MAX('Trial 7'!G:G)"])
    book.save(path)


def looks(book):
    parts = "value", "number_format", "font", "fill", "border", "alignment"
    return {
        (sheet.title, cell.coordinate): [
            *(copy(getattr(cell, p)) for p in parts),
            cell.hyperlink and cell.hyperlink.target,
        ]
        for sheet in book
        for row in sheet.iter_rows()
        for cell in row
    }


def test_five_rounds_in_a_workbook_keep_every_cell_and_every_limit(cli):
    own_workbook("runs.xlsx")
    first = "--goal", "gloss=max", "--bound", "resin=40:60:1", "--constraint", "resin + heat <= 120"
    for flags in [(*first, "--output", "runs.xlsx"), (), (), (), ()]:
        before = looks(openpyxl.load_workbook("runs.xlsx"))
        said = cli("suggest", "runs.xlsx", *flags).stderr
        after = looks(book := openpyxl.load_workbook("runs.xlsx"))
        assert {at: after[at] for at in before} == before and "Changed" not in said
        for run, resin, heat, hold, primer, dose, result, _ in list(book.active.rows)[-5:]:
            assert 0.4 <= resin.value <= 0.6 and 100 * resin.value + heat.value <= 120 + 1e-9
            assert timedelta(hours=2) <= hold.value <= timedelta(hours=10) and heat.value % 5 == 0
            assert (run.value, dose.value) == (run.row - 1, f"=B{run.row}*C{run.row}")
            assert (resin.number_format, heat.fill.fgColor.rgb) == ("0%", "FFFFF2CC")
            assert result.value is None and not result.font.strike
            result.value = round(gloss(resin.value, heat.value, hold.value, primer.value), 1)
        book.save("runs.xlsx")
    sheet = book.active
    assert sheet.tables["Runs"].ref == "A1:H36" and max(c.value for c in sheet["G"][1:]) > 95
    assert str(sheet.data_validations.dataValidation[0].sqref) == "E2:E36"
    assert [str(each.sqref) for each in sheet.conditional_formatting] == ["G2:G36"]
    assert list(definition()["settings"]) == ["resin", "heat", "hold", "primer"]


def test_formulas_keep_their_values_and_a_chart_stops_the_saving(cli):
    book = openpyxl.Workbook()
    book.active.append(["heat", "a", "b", "mean", "verdict"])
    for k in range(2, 10):
        book.active.append([10 * k, k, k + 1, f"=AVERAGE(B{k}:C{k})", f'=IF(B{k}>4,"a<b","")'])
    book.save(plain := io.BytesIO())
    # As Excel saves it, with the values computed.
    computed = openpyxl.load_workbook(plain)
    for k in range(2, 10):
        computed.active.cell(k, 4, k + 0.5), computed.active.cell(k, 5, "a<b")
    computed.save(values := io.BytesIO())
    with Path("runs.xlsx").open("wb") as stream:
        OwnWorkbook(values.getvalue(), book, book.active, []).save(stream)
    cli(
        "suggest",
        "runs.xlsx",
        "--goal",
        "mean=max",
        "--drop",
        "a",
        "--drop",
        "b",
        "-n",
        1,
        "-o",
        "runs.xlsx",
    )
    table = pd.read_excel("runs.xlsx")
    assert (
        table["mean"][:8].tolist() == [k + 0.5 for k in range(2, 10)] and table.verdict[0] == "a<b"
    )
    assert openpyxl.load_workbook("runs.xlsx").active["D10"].value is None

    (chart := BarChart()).add_data(Reference(book.active, 1, 2, 1, 9))
    book.active.add_chart(chart)
    book.save("runs.xlsx")
    before = Path("runs.xlsx").read_bytes()
    assert "lose its chart" in cli("suggest", "runs.xlsx", fails=True).stderr
    assert Path("runs.xlsx").read_bytes() == before
    assert len(printed(cli("suggest", "runs.xlsx", "-n", 1, "--output", "-"))) == 9


def test_a_row_in_the_way_and_an_open_workbook_give_advice_that_works(cli):
    book = openpyxl.Workbook()
    for row in [["heat", "start", "y"], *([10 * k, time(8 + k % 2), k % 4] for k in range(8))]:
        book.active.append(row)
    book.active.append(["Total", None, 12])
    book.create_sheet("Notes")["A1"] = "=Sheet!C10"
    book.save("runs.xlsx")
    flags = "suggest", "runs.xlsx", "--goal", "y=max", "-n", 2, "-o", "runs.xlsx"
    assert (
        "Row 10 of the workbook" in (said := cli(*flags, fails=True).stderr) and "Insert 2" in said
    )
    book.active.insert_rows(10, 2)
    book.save("runs.xlsx")
    (lock := Path("~$runs.xlsx")).touch()
    assert "Save and close it" in cli(*flags, fails=True).stderr
    lock.unlink()
    cli(*flags)
    rows = list(openpyxl.load_workbook("runs.xlsx").active.values)
    assert rows[11][0] == "Total" and {rows[9][1], rows[10][1]} <= {time(8), time(9)}


@pytest.fixture
def started(cli):
    bounds = "heat=40:120:5", "rpm=300,600,1200", "primer=zinc,epoxy"
    flags = [part for bound in bounds for part in ("--bound", bound)]
    cli(
        "suggest",
        "-n",
        9,
        "--goal",
        "rate=max",
        *flags,
        "--constraint",
        "heat <= 100",
        "-o",
        "runs.csv",
    )
    runs = pd.read_csv("runs.csv")
    (runs := runs.assign(rate=runs.heat / 10 - (runs.rpm / 400 - 2) ** 2)).to_csv(
        "runs.csv", index=False
    )
    return runs


def test_a_flag_or_an_edit_changes_the_definition_but_a_question_does_not(cli, started):
    done = cli(
        "suggest",
        "runs.csv",
        "-n",
        3,
        "--constraint",
        "heat <= 80",
        "--bound",
        "primer=zinc",
        "--same",
        "rpm",
    )
    assert "Changed in the campaign: constraints = ['heat <= 80']" in done.stderr
    assert "predicted for left-out runs" in done.stderr
    stored = definition()
    assert stored["constraints"] == ["heat <= 80"] and stored["earlier"] == {"primer": ["epoxy"]}
    assert "for this answer alone" in cli("optimize", "runs.csv", "--goal", "rate=min").stderr
    assert definition() == stored
    path = Path("runs.campaign.toml")
    path.write_text(path.read_text().replace("heat <= 80", "heat <= 60") + "# mine\n")
    new = printed(cli("suggest", "runs.csv", "-n", 3))
    assert new.heat.max() <= 60 and set(new.primer) == {"zinc"} and new.rpm.nunique() == 1
    assert path.read_text().endswith("# mine\n") and len(pd.read_csv("runs.csv")) == 15
    path.write_text(path.read_text().replace("constraints", "constraint"))
    assert "Did you mean 'constraints'" in cli("suggest", "runs.csv", fails=True).stderr


@pytest.mark.parametrize(
    ("change", "message", "remedy"),
    [
        (
            lambda runs: runs.rename(columns={"heat": "temp"}),
            "column 'heat', which the sheet lacks",
            None,
        ),
        (
            lambda runs: runs.replace({"zinc": "zink"}),
            "column 'primer': zink does not fit",
            ("--use", "primer"),
        ),
        (
            lambda runs: runs.assign(heat=[*runs.heat[:8], 700]),
            "Row 10, column 'heat': 700",
            ("--use", "heat"),
        ),
        (
            lambda runs: pd.concat([runs.heat.rename("pH") % 7, runs], axis=1),
            "'pH' is new",
            ("--drop", "pH"),
        ),
    ],
)
def test_a_sheet_that_no_longer_fits_stops_the_round(cli, started, change, message, remedy):
    change(started).to_csv("runs.csv", index=False)
    assert message in cli("suggest", "runs.csv", fails=True).stderr
    for flags in (remedy, ()) if remedy else ():
        assert "9 done" in cli("suggest", "runs.csv", "-n", 1, *flags).stderr


def test_a_new_remark_or_a_value_a_little_out_of_range_is_no_misfit(cli, started):
    started.assign(heat=[*started.heat[:8], 123.5], notes="fine").to_csv("runs.csv", index=False)
    assert "9 done" in cli("suggest", "runs.csv", "-n", 1).stderr


def test_a_result_that_is_saved_during_the_search_is_kept(cli, started, monkeypatch):
    search = Round.next_runs

    def slowly(*arguments):
        started.assign(rate=[*started.rate[:8], 7.25]).to_csv("runs.csv", index=False)
        return search(*arguments)

    monkeypatch.setattr(Round, "next_runs", slowly)
    cli("suggest", "runs.csv", "-n", 1)
    assert pd.read_csv("runs.csv").rate[8] == 7.25 and len(pd.read_csv("runs.csv")) == 10


def test_explain_sensitivity_and_the_report_take_the_sheet(cli, started):
    shares = printed(cli("sensitivity", "runs.csv")).set_index("input").total
    assert shares["heat"] > 0.6 and shares["primer"] < 0.05
    parts = printed(cli("explain", "runs.csv"))
    assert len(parts) == 9 and np.corrcoef(parts.heat, started.heat)[0, 1] > 0.95
    cli("suggest", "runs.csv", "-n", 1, "--report", "round.html")
    assert Path("round.html").read_text().count("<img") == 5


def test_limits_of_detection_and_replicates_side_by_side(cli):
    rng = np.random.default_rng(1)
    runs = pd.DataFrame({"heat": np.arange(40, 100, 3), "minutes": rng.permutation(20) * 2 + 10})
    specimens = (runs.heat / 2).to_numpy()[:, None] + rng.normal(0, 0.5, (20, 3))
    runs[["strength 1", "strength 2", "strength 3"]] = specimens.round(2)
    runs["impurity"] = [
        f"{x:.3f}".replace(".", ",") if x > 0.05 else "<0,05"
        for x in 0.05 * np.exp((runs.heat - 70) / 12)
    ]
    runs.to_csv("runs.csv", index=False, sep=";", decimal=",")
    done = cli("optimize", "runs.csv", "--goal", "strength=max", "--goal", "impurity=:0.07")
    assert 66 <= printed(done).heat[0] <= 74 and "20 done" in done.stderr
    assert (
        f"Replicates differ by {np.sqrt(specimens.var(axis=1, ddof=1).mean()):.2g}" in done.stderr
    )


def test_a_library_gives_the_first_batch_and_is_remembered(cli):
    rng = np.random.default_rng(2)
    library = pd.DataFrame(
        {"name": [f"C{k}" for k in range(60)], "logP": rng.uniform(0, 5, 60).round(2)}
    )
    library.assign(family=rng.choice(list("abc"), 60)).to_csv("library.csv", index=False)
    cli(
        "suggest",
        "--candidates",
        "library.csv",
        "--keep",
        "name",
        "--goal",
        "hit=max",
        "-n",
        9,
        "-o",
        "runs.csv",
    )
    runs = pd.read_csv("runs.csv")
    assert runs.family.nunique() == 3 and np.ptp(runs.logP) > 4
    runs.assign(hit=-((runs.logP - 3) ** 2)).to_csv("runs.csv", index=False)
    cli("suggest", "runs.csv", "-n", 3)
    runs = pd.read_csv("runs.csv")
    assert len(runs.merge(library)) == runs.name.nunique() == 12 and abs(runs.logP[9] - 3) < 0.6


def test_first_designs_on_a_log_scale_with_a_count_and_with_one_value_for_all():
    doses = suggest(None, 10, bounds={"dose": (0.001, 100, "log")})["dose"].to_numpy()
    assert set(np.floor(np.log10(doses))) >= {-3, -2, -1, 0, 1}
    parts, total = dict.fromkeys("abcdef", (0, 60, 1)), "a + b + c + d + e + f = 100"
    for count in ("count(a, b, c, d, e, f) <= 3", "+".join(f"({x} > 0)" for x in parts) + " <= 3"):
        runs = suggest(None, 8, bounds=parts, constraints=[count, total]).to_pandas()
        assert (
            ((runs > 0).sum(axis=1) <= 3).all()
            and (runs.sum(axis=1) == 100).all()
            and runs.any().all()
        )
    bounds = {"oven": (100, 200, 10), "x": (0, 1)}
    first = suggest(None, 4, bounds=bounds, same=["oven"]).to_pandas()
    second = suggest(None, 4, bounds=bounds, same=["oven"], pending=first).to_pandas()
    assert first.oven.nunique() == second.oven.nunique() == 1 and first.x.nunique() == 4
    assert abs(first.oven[0] - second.oven[0]) >= 50
    with pytest.raises(ValueError, match="log scale needs numbers above 0"):
        suggest(None, 3, bounds={"dose": (0, 100, "log")})


def formula_workbook(mean=False):
    book = openpyxl.Workbook()
    book.active.append(["resin", "filler", "water", "gloss 1", "gloss 2", "mean"][: 5 + mean])
    for k in range(2, 12):
        resin, filler = 30 + 3 * k % 11, 10 + 4 * k % 11
        row = [resin, filler, f"=100-A{k}-B{k}", resin + 0.1, resin, f"=AVERAGE(D{k}:E{k})"]
        book.active.append(row[: 5 + mean])
    book.save("runs.xlsx")


def test_measurements_behind_a_formula_are_not_given_values(cli):
    formula_workbook(mean=True)
    said = cli("suggest", "runs.xlsx", "--goal", "mean=max", fails=True).stderr
    assert "computed from 'gloss 1', 'gloss 2'" in said


def test_a_formula_is_never_set(cli):
    formula_workbook()
    said = cli("suggest", "runs.xlsx", "--bound", "water=40:60", fails=True).stderr
    assert "holds a formula" in said


def test_a_bound_among_the_results_does_not_spoil_them(cli):
    x = np.linspace(0, 1, 15)
    results = [f"{value:.2f}" for value in 70 + 8 * x]
    results[-2:] = "<78", ">77"
    pd.DataFrame({"x": x.round(3), "y": results}).to_csv("runs.csv", index=False)
    assert printed(cli("optimize", "runs.csv"))["y"][0] == pytest.approx(78, abs=0.5)


@pytest.mark.parametrize(("typed", "is_named"), [(424, True), (43.9, False)])
def test_a_mistyped_replicate_is_named(cli, typed, is_named):
    runs = pd.DataFrame({"x": [1, 5, 2, 9, 4, 7], "y 1": [typed, 45, 43, 49, 44, 47]})
    runs.assign(**{"y 2": [42, 45.2, 43, 49.1, 44.3, 47]}).to_csv("runs.csv", index=False)
    assert ("Row 2: the" in cli("optimize", "runs.csv", "--goal", "y=max").stderr) == is_named


@pytest.mark.parametrize(("bound", "is_doubted"), [("0.3:0.5", True), ("50:60", False)])
def test_limits_far_from_the_runs_are_doubted(cli, bound, is_doubted):
    pd.DataFrame({"x": [30, 48, 35, 41], "y": [1, 4, 2, 3]}).to_csv("runs.csv", index=False)
    assert ("far from" in cli("suggest", "runs.csv", "--bound", f"x={bound}").stderr) == is_doubted


def test_a_library_is_offered_whole_and_holds_the_optimum(cli):
    x = np.array([4.18, 17.43, 7.33, 9.2, 12.77, 14.06, 5.5, 11.01])
    pd.DataFrame({"name": list("abcdefgh"), "x": x}).to_csv("library.csv", index=False)
    flags = "--candidates", "library.csv", "--keep", "name", "--goal", "y=min"
    cli("suggest", "-n", 8, *flags, "-o", "runs.csv")
    runs = pd.read_csv("runs.csv")
    runs.assign(y=(runs["x"] - 12.4) ** 2).to_csv("runs.csv", index=False)
    assert printed(cli("optimize", "runs.csv"))[["name", "x"]].values.tolist() == [["e", 12.77]]

"""Every Python example and every stable-elm command in the manual is run."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from support import ROOT

import stable_elm

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def examples(page):
    for language, text in EXAMPLE.findall(page.read_text(encoding="utf-8")):
        lines = [
            line for line in text.replace("\\\n", "").splitlines() if line.startswith("stable-elm ")
        ]
        yield from (
            [text]
            if language == "python"
            else ((shlex.split(line, comments=True)[1:], "# status" in line) for line in lines)
        )


def case(page):
    compiles_loops = page.name == "system-identification.md"
    marks = [pytest.mark.xdist_group("state_space")] * compiles_loops
    return pytest.param(page, id=page.name, marks=marks)


@pytest.mark.parametrize("page", [case(page) for page in PAGES if any(examples(page))])
def test_examples(page, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    namespace = {}
    for example in examples(page):
        if isinstance(example, str):
            exec(example, namespace)
        else:
            cli(*example[0], fails=example[1])


NEW_FAMILY_IN_USE = """
from pathlib import Path
from export.runners import assert_exports_agree
from support import surface
import stable_elm
from stable_elm.cli.main import main

X, y = surface(100)
stable_elm.save(stable_elm.CauchyRegressor(20).fit(X[:80], y[:80]), "m.elm")
model = stable_elm.load("m.elm").partial_fit(X[80:], y[80:])
assert model.score(*surface(200, seed=1)) > 0.9
assert abs(model.predict_gradient(0 * X[:1])[0, 1] - 1) < 0.3
assert_exports_agree(model, X + 0.1, Path.cwd(), 1e-6)
main(["fit", "penguins.csv", "--target", "species", "--model", "cauchy", "-o", "m.elm"])
"""


def test_a_family_is_one_file_and_one_line(tmp_path):
    page = (ROOT / "docs" / "contributing.md").read_text(encoding="utf-8")
    module, line = re.findall(r"^```(?:py|text)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    folder = shutil.copytree(ROOT / "src" / "stable_elm", tmp_path / "stable_elm") / "estimators"
    (folder / "cauchy.py").write_text(module, encoding="utf-8")
    registry = (folder / "registry.py").read_text()
    (folder / "registry.py").write_text(registry.replace("FAMILIES = (", f"FAMILIES = ({line}"))
    shutil.copy(ROOT / "examples" / "penguins.csv", tmp_path)
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    done = subprocess.run(
        [sys.executable, "-c", NEW_FAMILY_IN_USE],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "CauchyClassifier" in done.stdout, done.stderr


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in stable_elm.__all__ if f"stable_elm.{name}\n" not in reference] == []

"""Runs the manual's examples. As a script, it also rewrites the output and figures that they give.

A `text` block that directly follows an example holds what the example prints. A picture in
docs/figures is a file of that name that the page's examples write. NAME-2.svg is the second picture
of a report NAME.html that they write.
"""

import io
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from base64 import b64decode
from contextlib import chdir, redirect_stdout
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import matplotlib
from click.testing import CliRunner
from matplotlib import pyplot

from stable_elm.cli.main import main
from stable_elm.io import writing

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^(```(python|sh)\n(.*?)^```\n)(\n```text\n.*?^```\n)?", re.S | re.M)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if EXAMPLE.search(page.read_text(encoding="utf-8"))
]


def to_a_terminal(tables, output, write_csv=writing.write_csv):
    """The manual shows what a terminal does, and there numbers are shortened."""
    write_csv(
        tables, SimpleNamespace(write=output.write, isatty=lambda: output is sys.stdout.buffer)
    )


def output_of_command(line):
    program, *arguments = shlex.split(line, comments=True)
    if program != "stable-elm":
        command = [sys.executable if program == "python" else program, *arguments]
        return subprocess.check_output(command, text=True)
    arguments, file = (arguments[:-2], arguments[-1]) if ">" in arguments else (arguments, None)
    with patch.object(writing, "write_csv", writing.write_csv if file else to_a_terminal):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert bool(result.exit_code) == ("# status" in line), result.output
    if file:
        Path(file).write_text(result.stdout, encoding="utf-8")
    return result.stderr if file else result.output


def run(page, folder):
    """The page's text with fresh output, and the paths of its fresh figures."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    namespace, text = {}, page.read_text(encoding="utf-8")

    def with_output(match):
        example, language, code, shown = match.groups()
        with redirect_stdout(io.StringIO()) as output:
            if language == "python":
                exec(code, namespace)
            else:
                output.writelines(map(output_of_command, code.replace("\\\n", "").splitlines()))
        pyplot.close("all")
        return f"{example}\n```text\n{output.getvalue()}```\n" if shown else example

    matplotlib.use("agg")
    with chdir(folder):
        text = EXAMPLE.sub(with_output, text)
    for report in folder.glob("*.html"):
        pictures = re.findall(r'xml;base64,(.*?)"', report.read_text(encoding="utf-8"))
        for number, picture in enumerate(pictures, 1):
            (folder / f"{report.stem}-{number}.svg").write_bytes(b64decode(picture))
    return text, [folder / name for name in re.findall(r"\]\(figures/(.+?)\)", text)]


if __name__ == "__main__":
    for page in list(map(Path, sys.argv[1:])) or PAGES:
        with tempfile.TemporaryDirectory() as folder:
            text, figures = run(page, Path(folder))
            page.write_text(text, encoding="utf-8")
            for figure in figures:
                shutil.copy(figure, ROOT / "docs" / "figures")

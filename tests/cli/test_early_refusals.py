"""An output that cannot be written is refused before the work."""

from pathlib import Path

import pytest

REFUSED = {
    "out.json": "formats are",
    "notes.csv": "no table of results",
    "x" * 300 + ".csv": "too long",
    "absent/out.csv": "does not exist",
}


@pytest.mark.parametrize(("output", "cause"), REFUSED.items(), ids=REFUSED.values())
def test_the_model_is_not_even_opened(cli, output, cause):
    Path("m.elm").write_text("no model")
    Path("notes.csv").write_text("a,b\n1,2\n")
    assert cause in cli("sensitivity", "m.elm", "-o", output, fails=True).stderr


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="needs a folder that refuses even root")
def test_a_folder_that_takes_no_file(cli):
    said = cli("fit", "absent.csv", "--report", "/proc/r.html", fails=True).stderr
    assert "Cannot write /proc/r.html" in said

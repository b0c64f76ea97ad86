"""One self-contained HTML page: sections of text, tables and figures."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

import stable_elm
from stable_elm._runtime.files import PathLike, atomic_output
from stable_elm._runtime.text import grid_of, printable
from stable_elm._runtime.warnings import own_filters
from stable_elm.report.ticks import space_ticks

_STYLE: Any = {
    "svg.fonttype": "none",  # the browser draws the text, so any script shows
    "svg.hashsalt": "stable-elm",
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@dataclass(frozen=True)
class Picture:
    caption: str
    source: str
    is_wide: bool


@dataclass(frozen=True)
class Section:
    heading: str
    text: str = ""
    rows: Sequence[Mapping[str, Any]] = ()
    pictures: Sequence[Picture] = ()
    warnings: Sequence[str] = field(default_factory=list)
    are_scores: bool = True  # or else the rows have the user's own columns


def picture(
    caption: str,
    draw: Callable[..., None],
    *data: Any,
    is_wide: bool = False,
    grid: tuple[int, int] | None = None,
) -> Picture:
    """Run ``draw(ax, *data)`` and keep it as an inline image. A ``grid`` gives a matrix of axes."""
    svg = drawn("svg", draw, *data, is_wide=is_wide, grid=grid)
    return Picture(caption, "data:image/svg+xml;base64," + base64.b64encode(svg).decode(), is_wide)


def drawn(
    kind: str, draw: Callable[..., None], *data: Any, is_wide: bool, grid: tuple[int, int] | None
) -> bytes:
    """As "svg" or "pdf"."""
    with own_filters(), matplotlib.rc_context(_STYLE):
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure(figsize=(9, 3.2) if is_wide else (4.2, 3.4), layout="constrained")
        if grid:
            figure.set_figheight(1 + 2 * grid[0])
        draw(figure.subplots(*grid, squeeze=False) if grid else figure.subplots(), *data)
        space_ticks(figure.axes)
        image, date = io.BytesIO(), "Date" if kind == "svg" else "CreationDate"
        figure.savefig(image, format=kind, metadata={date: None})
    return image.getvalue()


def write_page(path: PathLike, title: str, summary: str, sections: Sequence[Section]) -> None:
    environment = Environment(
        loader=PackageLoader("stable_elm.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=printable,
    )
    html = environment.get_template("page.html").render(
        title=title,
        summary=summary,
        sections=sections,
        grid_of=grid_of,
        version=stable_elm.__version__,
    )
    with atomic_output(path, "report") as stream:
        stream.write(html.encode(errors="replace"))

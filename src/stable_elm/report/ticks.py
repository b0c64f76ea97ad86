"""Tick labels that can be read: no two are alike, and none lies over another."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from matplotlib.axes import Axes
from matplotlib.dates import AutoDateFormatter
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator

from stable_elm._runtime.text import printable

_LONGEST_LABEL = 28
_GAP = 3  # points between labels side by side
# By the length of a tick's step, in days. Each has the date, so none repeats on a later day.
_DATE_FORMATS = {1 / 24: "%H:%M\n%Y-%m-%d", 1 / 1440: "%H:%M\n%Y-%m-%d"}


def label(text: object, longest: int = _LONGEST_LABEL) -> str:
    """Users' text as a label: matplotlib would read $…$ as mathematics."""
    shown = printable(text)
    return (shown if len(shown) <= longest else shown[: longest - 1] + "…").replace("$", r"\$")


def labels(names: Sequence[object], longest: int = _LONGEST_LABEL) -> list[str]:
    """As `label`. Names that begin alike also show their ends, or else more of themselves."""

    def both_ends(name: str) -> str:
        half = longest // 2
        return label(name if len(name) <= longest else f"{name[:half]}…{name[-half:]}", 2 * longest)

    texts = list(map(str, names))
    for shown in ([label(text, longest) for text in texts], list(map(both_ends, texts))):
        if len(set(shown)) == len(set(texts)):
            return shown
    if longest < _LONGEST_LABEL:
        return labels(names, 2 * longest)
    return [f"{number}. {text}" for number, text in enumerate(shown, 1)]


def space_ticks(axes: Sequence[Axes]) -> None:
    """Names that collide are turned. Of numbers or dates that collide, fewer are shown."""
    for ax in axes:
        if isinstance(dates := ax.xaxis.get_major_formatter(), AutoDateFormatter):
            dates.scaled |= _DATE_FORMATS
    figure: Any = axes[0].get_figure()
    figure.draw_without_rendering()
    for axis in (axis for ax in axes for axis in (ax.xaxis, ax.yaxis)):
        shown, side = _shown(axis), int(axis.axis_name == "y")
        if not _collide(shown, side):
            continue
        if isinstance(axis.get_major_locator(), FixedLocator) and side == 0:
            for text in shown:
                text.set(rotation=90, ha="center")
            continue
        step = next(k for k in range(2, len(shown) + 1) if not _collide(shown[::k], side))
        for number, text in enumerate(shown):
            text.set_visible(number % step == 0)


def _shown(axis: Any) -> list[Text]:
    """In their order along the axis."""
    low, high = sorted(axis.get_view_interval())
    ticks = [*axis.get_major_ticks(), *axis.get_minor_ticks()]
    ticks = sorted((t for t in ticks if t.label1.get_text()), key=lambda tick: tick.get_loc())
    return [t.label1 for t in ticks if t.label1.get_visible() and low <= t.get_loc() <= high]


def _collide(texts: list[Text], side: int) -> bool:
    """``side`` is 0 along the x axis, and 1 along y."""
    # The boxes of slanted labels overlap, but their letters do not.
    for first, second in pairwise(text for text in texts if text.get_rotation() == 0):
        padding = _GAP * first.figure.dpi / 72 / 2 * (side == 0)
        one, other = (text.get_window_extent().padded(padding) for text in (first, second))
        if one.fully_overlaps(other) or first.get_text() == second.get_text():
            return True
    return False

"""A stored state of any format, read by passing it through each later format's migration."""

from collections.abc import Callable
from typing import Any

from stable_elm._runtime.state import Settings
from stable_elm.persist.entries import Entry, Store
from stable_elm.persist.migrations import format_1, format_2, format_3
from stable_elm.persist.schema.models import STATE


def read_state(node: Any, version: int, store: Store, settings: Callable[[], Settings]) -> Any:
    """Format 1 lacks the settings of the fit, so the estimator's present ones stand in."""
    if version == 1:
        node = format_1.upgraded(store.get(node), settings(), _read_part)
        store = Store()  # that tree holds its arrays itself
    if version <= 2:
        node = format_2.upgraded(node, store)
    if version <= 3:
        node = format_3.upgraded(node, store)
    return STATE.read(node, store)


def _read_part(entry: Entry, node: Any) -> Any:
    """A frozen part in format 2, such as a kernel, as today's class."""
    return entry.read(format_2.with_added_entries(node, Store()), Store())

"""Progress bars, shown only for long work and only on a terminal."""

import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

Advance = Callable[[float], None]
_QUIET_SECONDS = 1.0
_in_use = threading.Lock()


@contextmanager
def advancing(label: str, total: float | None) -> Iterator[Advance]:
    """Yield a function to call, from any thread, with each amount of work done.

    Only the outermost bar is shown.
    """
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    if not (on_terminal and multiprocessing.parent_process() is None and _in_use.acquire(False)):
        yield lambda amount: None
        return
    with ExitStack() as stack:
        stack.callback(_in_use.release)
        from rich.console import Console
        from rich.progress import Progress

        bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
        stack.callback(bar.live.stop)
        task, started = bar.add_task(label, total=total), time.monotonic()

        def advance(amount: float) -> None:
            bar.advance(task, amount)
            if time.monotonic() - started > _QUIET_SECONDS:
                bar.start()

        yield advance

"""Where rows come from. Every fit is a few folds over a source, whatever its size or place."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from stable_elm._runtime.checks import RowError
from stable_elm._runtime.progress import advancing

T = TypeVar("T")
U = TypeVar("U")
R = TypeVar("R")
T_co = TypeVar("T_co", covariant=True)


@contextmanager
def counting_from(start: Callable[[], int]) -> Iterator[None]:
    """Give a faulty row its number in the whole, where it was found in a chunk."""
    try:
        yield
    except RowError as error:
        before, row, after = error.args
        raise RowError(before, start() + row, after) from None


class Source(ABC, Generic[T_co]):
    """Chunks of rows that can be visited again and again."""

    @abstractmethod
    def map(self, function: Callable[[T_co], U]) -> "Source[U]": ...

    @abstractmethod
    def fold(
        self, summarise: Callable[[T_co, int], R | None], merge: Callable[[R, R], R], stage: str
    ) -> R | None:
        """Merge ``summarise(chunk, position of its first row)`` over the chunks, in order.

        A chunk with nothing to say gives None. ``stage`` labels the progress bar.
        """


def merge_present(merge: Callable[[R, R], R], *parts: R | None) -> R | None:
    total = None
    for part in parts:
        if part is not None:
            total = part if total is None else merge(total, part)
    return total


@dataclass(frozen=True)
class InMemory(Source[T]):
    chunk: T

    def map(self, function: Callable[[T], U]) -> Source[U]:
        return InMemory(function(self.chunk))

    def fold(
        self, summarise: Callable[[T, int], R | None], merge: Callable[[R, R], R], stage: str
    ) -> R | None:
        return summarise(self.chunk, 0)


@dataclass(frozen=True)
class Streamed(Source[T]):
    """Chunks read one at a time. ``read`` yields each with its number of rows."""

    read: Callable[[], Iterable[tuple[T, int]]]
    n_rows: int | None = None

    def map(self, function: Callable[[T], U]) -> Source[U]:
        return Streamed(lambda: ((function(chunk), n) for chunk, n in self.read()), self.n_rows)

    def fold(
        self, summarise: Callable[[T, int], R | None], merge: Callable[[R, R], R], stage: str
    ) -> R | None:
        total: Any = None
        position = 0
        with advancing(stage, self.n_rows) as advance, counting_from(lambda: position):
            for chunk, n in self.read():
                total = merge_present(merge, total, summarise(chunk, position))
                position += n
                advance(n)
        return total

"""Progress of long work, reported to whoever is watching in this thread."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_watcher: ContextVar[Callable[[int, int], None] | None] = ContextVar("watcher", default=None)


@contextmanager
def progress(callback: Callable[[int, int], None]) -> Iterator[None]:
    """Call `callback(done, total)` between the batches of each sweep. Raising in it stops the analysis."""
    token = _watcher.set(callback)
    try:
        yield
    finally:
        _watcher.reset(token)


def is_watched() -> bool:
    return _watcher.get() is not None


def report(done: int, total: int) -> None:
    if callback := _watcher.get():
        callback(done, total)

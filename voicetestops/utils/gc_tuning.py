"""Spares the garbage collector the objects that live until a run ends: modules, suites and results."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

#: More than the audio frames that 500 calls hold between their polls.
_YOUNG_OBJECT_THRESHOLD = 30_000


def raise_gc_threshold() -> None:
    """Lets short-lived objects be freed before a collection would traverse them."""
    gc.set_threshold(_YOUNG_OBJECT_THRESHOLD)


@contextmanager
def pause_gc() -> Iterator[None]:
    """Disables the collector in the block. Unlike `suspend_gc`, it suits a process that is the user's."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def suspend_gc() -> Iterator[None]:
    """Disables the collector in the block. Reference cycles that exist at its end are never freed."""
    with pause_gc():
        try:
            yield
        finally:
            gc.freeze()

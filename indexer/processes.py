"""Holds every use of `multiprocessing`'s undocumented behaviour."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection


def inherited_pipe(descriptor: int) -> Connection:
    """Return the end of a `multiprocessing.Pipe` whose file descriptor the parent passed down."""
    return Connection(descriptor)


@contextmanager
def main_not_rerun() -> Iterator[None]:
    """Keep processes that are spawned in the block from running the user's script again."""
    main = sys.modules["__main__"]
    original = getattr(main, "__spec__", None)
    main.__spec__ = ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = original


@contextmanager
def interrupts_blocked() -> Iterator[None]:
    """Hide Ctrl-C from threads and processes that start in the block, so that the caller alone handles it."""
    resource_tracker.ensure_running()  # Starting it later would lift the block.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)

"""Runs an object in a child process, so that a hang or a crash in it harms nothing else."""

import os
import signal
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

from sightdb.errors import SightdbError
from sightdb.indexer.processes import inherited_pipe

_ITEM, _RESULT, _ERROR = range(3)
_timeout_s = 0.0
"""In the child: how long it may go without progress. 0 means no limit."""


class DiedError(Exception):
    """The child process ended, by the signal `number`, or with the status `-number`."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name if number > 0 else f"status {-number}")
        self.hung = number == signal.SIGALRM
        self.killed = number in (signal.SIGKILL, signal.SIGTERM)


class Isolated:
    """A proxy for one thread. Its process starts when needed, and ends with this object or its parent."""

    def __init__(self) -> None:
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._is_busy = False

    def make(self, timeout_s: float, kind: Callable[..., Any], *arguments: Any) -> None:
        """Replace the child's object with `kind(*arguments)`, which must call `still_working` in time."""
        self.call("", timeout_s, kind, *arguments)

    def call(self, method: str, *arguments: Any) -> Any:
        """Call a method of the child's object, and return its result or raise its error."""
        (result,) = self._ask(method, arguments)
        return result

    def each(self, method: str, *arguments: Any) -> Iterator[Any]:
        """Yield the items of a method that returns an iterator, as they come. None of them may be None."""
        return (item for item in self._ask(method, arguments) if item is not None)

    def forget(self) -> None:
        """Drop the child's object, and keep its process for the next one."""
        if self._child and not self._is_busy:
            with suppress(DiedError):
                self.make(0, object)

    def close(self) -> None:
        """Kill the child process, if there is one."""
        if self._child:
            (process, pipe), self._child = self._child, None
            pipe.close()
            process.kill()
            process.wait()

    __del__ = close

    def _ask(self, method: str, arguments: tuple[Any, ...]) -> Iterator[Any]:
        if self._is_busy:  # It is dead, or has replies that nobody read.
            self.close()
        process, pipe = self._child = self._child or _start()
        try:
            self._is_busy = True
            pipe.send((method, arguments))
            while (reply := pipe.recv())[0] == _ITEM:
                yield reply[1]
        except EOFError, OSError:
            if (status := process.wait()) < 0 or method:
                raise DiedError(-status) from None
            raise SightdbError(f"a decoding process ended with status {status}; reinstall sightdb") from None
        (kind, value), self._is_busy = reply, False
        if kind == _ERROR:
            raise value
        yield value


def _start() -> tuple[subprocess.Popen[bytes], Connection]:
    ours, theirs = Pipe()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({theirs.fileno()})"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,  # Decoders print warnings there.
            env=os.environ
            | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
            pass_fds=[theirs.fileno()],
            start_new_session=True,  # Ctrl-C is the caller's to handle.
        )
    return process, ours


def still_working() -> None:
    """Start the clock again. The alarm that it puts off ends the process, whatever code is running."""
    if _timeout_s:
        signal.setitimer(signal.ITIMER_REAL, _timeout_s)


def serve(descriptor: int) -> None:
    """Answer the parent's calls until it closes the pipe. This is the child's main function."""
    global _timeout_s
    pipe, target = inherited_pipe(descriptor), None
    warnings.simplefilter("ignore")

    def reply(kind: int, value: Any) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)  # Waiting for the parent is no hang.
        pipe.send((kind, value))

    with suppress(EOFError):
        while True:
            method, arguments = pipe.recv()
            if not method:
                target, (_timeout_s, make, *arguments) = None, arguments
            still_working()
            try:
                result = getattr(target, method)(*arguments) if method else None
                target = target if method else make(*arguments)
                for item in result if isinstance(result, Iterator) else ():
                    reply(_ITEM, item)
                    still_working()
                reply(_RESULT, None if isinstance(result, Iterator) else result)
            except Exception as error:
                reply(_ERROR, error)

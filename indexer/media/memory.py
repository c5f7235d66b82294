"""Bounds the pixels that all the threads and processes of a machine decode at once.

The budget is a set of slots. A slot is a name in Linux's abstract socket namespace, held by binding a socket
that never listens. That needs no shared folder, and the kernel frees the name when its holder dies.
"""

import errno
import itertools
import math
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from sightdb.indexer.media.isolated import still_working

MAX_PIXELS = 300_000_000
"""The size of the largest picture, and of the whole budget."""
SLOT_PIXELS = 25_000_000
"""A picture up to this size needs no slot."""
_NAMESPACE = "sightdb-decoding"
_POLL_S = 0.05


@contextmanager
def reserved(pixels: int) -> Iterator[None]:
    """Wait until that many pixels fit in the budget, and hold them for the block. Do not nest blocks."""
    with ExitStack() as held:
        if pixels > SLOT_PIXELS:
            slots = [str(number) for number in range(MAX_PIXELS // SLOT_PIXELS)]
            with _take_one(["turn"]):  # Two that gathered slots at once could each wait for the other's.
                for _ in range(math.ceil(min(pixels, MAX_PIXELS) / SLOT_PIXELS)):
                    held.enter_context(_take_one(slots))
        yield


def _take_one(names: Sequence[str]) -> socket.socket:
    holder = socket.socket(socket.AF_UNIX)
    for name in itertools.cycle(names):
        try:
            holder.bind(f"\0{_NAMESPACE}-{name}")
            break
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
        if name == names[-1]:
            still_working()
            time.sleep(_POLL_S)
    return holder

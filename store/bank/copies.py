"""Gives each container that shares a home its own copy of an LMDB environment.

LMDB tells its readers and its writer apart by process id, and ids repeat between process namespaces. So a
copy serves one namespace at a time. Copy 1 is the folder itself, and the others are its numbered subfolders.
An unused copy goes to the next process, so there are never more copies than containers that ran at once.
"""

import fcntl
import itertools
import os
import weakref
from pathlib import Path


class CopyLease:
    """Reserves the copy in `self.folder` for this process namespace, for as long as this object lives."""

    def __init__(self, root: Path) -> None:
        namespace = os.readlink(b"/proc/self/ns/pid")
        with (root / "choosing.lock").open("a") as choosing:
            fcntl.flock(choosing, fcntl.LOCK_EX)
            for number in itertools.count(1):
                self.folder = root if number == 1 else root / str(number)
                self.folder.mkdir(0o700, exist_ok=True)
                # Each holder has a shared lock on this file, which names their namespace.
                with (self.folder / "holders.lock").open("a+b", buffering=0) as holders:
                    try:
                        fcntl.flock(holders, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    except BlockingIOError:
                        if os.pread(holders.fileno(), len(namespace), 0) != namespace:
                            continue
                    else:
                        holders.truncate(0)
                        holders.write(namespace)
                    fcntl.flock(holders, fcntl.LOCK_SH)
                    weakref.finalize(self, os.close, os.dup(holders.fileno())).atexit = False
                    return


def existing_copies(root: Path) -> list[Path]:
    """Return the folder of each copy under `root`."""
    return [path.parent for path in root.glob("**/data.mdb")]

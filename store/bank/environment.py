"""Stores named arrays in LMDB, and reads them in place as NumPy arrays that keep their mapping alive."""

import os
import resource
import threading
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import lmdb
import numpy as np
from numpy.typing import NDArray

from sightdb.detect.arrays import UInt8s
from sightdb.errors import SightdbError
from sightdb.store.bank.copies import CopyLease

_PAGE_BYTES = 16_384  # LMDB aligns a value only if it is too large to share a page.
_GROWTH_BYTES = 64 << 30  # An eighth of a 39-bit address space, which many ARM kernels have.


class Environment:
    """An open LMDB folder. Get it from `environment`, since LMDB allows a process only one handle on it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with self._explaining_failures():
            lease = CopyLease(folder)
            self.folder = lease.folder
            self._lmdb = _open_lmdb(lease.folder, mode=0o600, max_readers=1024)
        self._lease = lease  # Attributes are released in order, so the lease outlasts the handle.

    def read(self) -> Transaction:
        """Begin a read transaction, which stays open as long as any array that came from it."""
        with self._explaining_failures():
            return Transaction(self, self._lmdb.begin(buffers=True))

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """Yield a write transaction. LMDB allows one at a time across processes, and its reads are copies."""
        self._lmdb.reader_check()  # A killed reader would keep freed pages from being used again.
        with self._explaining_failures(), self._lmdb.begin(write=True) as transaction:
            yield Transaction(self, transaction)

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        """Report a lack of address space as such, so that no caller takes it for damage or a full disk."""
        try:
            yield
        except (lmdb.MemoryError, lmdb.MapFullError, lmdb.MapResizedError) as error:
            raise SightdbError(
                f"the filter bank in {self.folder} does not fit in this process's address space; "
                "raise `ulimit -v` if it is set, and run the command again"
            ) from error


def read_unlocked(folder: Path) -> Transaction:
    """Read, without locks, a copy that another container may hold. A write can make it look damaged."""
    handle = _open_lmdb(folder, readonly=True, lock=False)
    return Transaction(handle, handle.begin(buffers=True))


def _open_lmdb(folder: Path, **options: Any) -> Any:
    """Map what the file holds, and room to grow: a map cannot be enlarged while arrays point into it."""
    data_file = folder / "data.mdb"
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    growth = _GROWTH_BYTES if limit == resource.RLIM_INFINITY else min(_GROWTH_BYTES, limit // 4)
    map_bytes = growth + (data_file.stat().st_size if data_file.exists() else 0)
    return lmdb.open(os.fsencode(folder), map_size=map_bytes >> 20 << 20, lib_version=0, **options)


_open_environments = WeakValueDictionary[tuple[Path, int], Environment]()
_opening = threading.Lock()


def environment(folder: Path) -> Environment:
    """Return the process's handle on a folder. A replaced folder gets a new one, and old maps stay valid."""
    with _opening:
        folder.mkdir(0o700, exist_ok=True)
        key = folder, folder.stat().st_ino
        opened = _open_environments[key] = _open_environments.get(key) or Environment(folder)
    return opened


class Transaction:
    """Reads and writes groups of arrays, under keys of the form `<group>/<name>`.

    A value is an array's bytes, padding, and then their CRC-32 and their length, in eight bytes each.
    """

    def __init__(self, owner: object, transaction: Any) -> None:
        self._lmdb, self._owner = transaction, owner

    def keys(self) -> list[str]:
        """Return all keys, in order."""
        return [bytes(key).decode() for key in self._lmdb.cursor().iternext(values=False)]

    def has(self, group: str) -> bool:
        """Return whether any key lies in the group."""
        cursor, prefix = self._lmdb.cursor(), f"{group}/".encode()
        return bool(cursor.set_range(prefix)) and bytes(cursor.key()).startswith(prefix)

    def get(self, group: str, names: Sequence[str]) -> list[UInt8s]:
        """Return the named values of a group as flat, read-only arrays of bytes."""
        return [np.asarray(_Value(self, self._lmdb.get(f"{group}/{name}".encode()))) for name in names]

    def put(self, group: str, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Write each array's bytes under its name in the group."""
        for name, array in arrays.items():
            data = array.tobytes()
            self._lmdb.put(f"{group}/{name}".encode(), data.ljust(_PAGE_BYTES) + _trailer(data))

    def is_intact(self, key: str) -> bool:
        """Return whether a value matches its checksum."""
        value = self._lmdb.get(key.encode())
        return bool(value[-16:] == _trailer(value[: int.from_bytes(value[-8:], "little")]))

    def delete(self, group: str) -> None:
        """Drop a group and those inside it."""
        for key in self.keys():
            if key.startswith(f"{group}/"):
                self._lmdb.delete(key.encode())


def _trailer(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(8, "little") + len(data).to_bytes(8, "little")


class _Value:
    """NumPy holds this as an array's base, and so keeps the transaction open."""

    def __init__(self, transaction: Transaction, value: bytes | memoryview) -> None:
        self._view = np.frombuffer(value, np.uint8, int.from_bytes(value[-8:], "little"))
        self._transaction = transaction
        self.__array_interface__ = self._view.__array_interface__

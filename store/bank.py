"""The filter bank: models and their hash buckets in LMDB, read in place and shared between processes.

It is a cache of Postgres. Keys are `<segment>/<array>`, and `<segment>/wta-K-W-M/<array>` for buckets.
A segment is immutable; its `members` array gives the id and fingerprint of each of its model versions.
"""

import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import lmdb
import numpy as np

from sightdb.detect.buckets import Buckets, build_buckets
from sightdb.detect.exact import ExactProposer
from sightdb.detect.geometry import Array
from sightdb.detect.model import Models
from sightdb.detect.proposer import Proposer
from sightdb.detect.settings import Settings, WtaSettings
from sightdb.detect.wta import WtaProposer
from sightdb.errors import SightdbError
from sightdb.store.database import Database
from sightdb.store.versions import active_versions, load_models

FORMAT = 1
"""Part of the folder's name. Raise it when an array's layout or the hash changes."""

SEGMENT_PARTS = 16_384
_MEMBER = np.dtype([("id", "<i4"), ("fingerprint", "<i8")])
_PAGE_BYTES = 16_384  # LMDB aligns a value only if it is too large to share a page.


class _Handle:
    """LMDB allows a process one handle on an environment, so all users of a folder share this."""

    open: "WeakValueDictionary[Path, _Handle]" = WeakValueDictionary()
    opening = threading.Lock()

    def __init__(self, folder: Path) -> None:
        folder.mkdir(0o700, exist_ok=True)
        self.environment = lmdb.open(
            str(folder), map_size=1 << 40, mode=0o600, max_readers=1024, lib_version=0
        )

    @classmethod
    def of(cls, folder: Path) -> "_Handle":
        with cls.opening:
            handle = cls.open[folder] = cls.open.get(folder) or cls(folder)
        return handle


class Snapshot(NamedTuple):
    proposers: list[Proposer]
    """Their arrays point into the map, and must not outlive the snapshot."""
    pinned: Array
    """For each of their models in turn, its index among the versions asked for, or -1."""


@contextmanager
def snapshot(database: Database, versions: Array, settings: Settings) -> Iterator[Snapshot]:
    """Proposers for `versions`, sorted by id. What the bank lacks is built from Postgres first."""
    folder = database.home / f"bank-{FORMAT}"
    try:
        handle = _Handle.of(folder)
        with handle.environment.begin(buffers=True) as reader:
            if _is_ready(reader, versions, settings):
                yield _read(reader, versions, settings)
                return
        with _updated(handle.environment, database, versions, settings) as reader:
            yield _read(reader, versions, settings)
    except lmdb.Error as error:
        raise SightdbError(
            f"the filter bank failed: {error}; delete {folder} and it will be rebuilt"
        ) from error


@contextmanager
def _updated(environment: Any, database: Database, versions: Array, settings: Settings) -> Iterator[Any]:
    environment.reader_check()  # A killed reader would keep freed pages from being used again.
    while True:
        with environment.begin(write=True) as writer:
            removed = _add_missing(writer, database, versions)
            if settings.proposer == "wta":
                _add_buckets(writer, versions, settings.wta)
        # Another writer may have dropped retired versions in between.
        with environment.begin(buffers=True) as reader:
            if _is_ready(reader, versions[~np.isin(versions["id"], removed)], settings):
                yield reader
                return


def _put(writer: Any, prefix: str, arrays: Any) -> None:
    """Store a named tuple's arrays, each padded and followed by its length in bytes."""
    for name, array in arrays.items():
        value = array.tobytes().ljust(_PAGE_BYTES) + array.nbytes.to_bytes(8, "little")
        writer.put(f"{prefix}/{name}".encode(), value)


def _get(reader: Any, prefix: str, names: Sequence[str]) -> list[Any]:
    values = [memoryview(reader.get(f"{prefix}/{name}".encode())) for name in names]
    return [value[: int.from_bytes(value[-8:], "little")] for value in values]


def _keys(reader: Any) -> list[str]:
    return [bytes(key).decode() for key in reader.cursor().iternext(values=False)]


def _segments(reader: Any) -> dict[str, Array]:
    names = [key.removesuffix("/members") for key in _keys(reader) if key.endswith("/members")]
    return {name: np.frombuffer(_get(reader, name, ["members"])[0], _MEMBER) for name in names}


def _locate(members: Array, versions: Array) -> Array:
    """Each member's index in `versions`, or -1. Fingerprints tell apart another database's ids."""
    if not len(versions):
        return np.full(len(members), -1)
    index = np.searchsorted(versions["id"], members["id"]).clip(max=len(versions) - 1)
    same = (versions["id"][index] == members["id"]) & (
        versions["fingerprint"][index] == members["fingerprint"]
    )
    return np.where(same, index, -1)


def _needed(reader: Any, versions: Array) -> dict[str, Array]:
    """The segments that hold any of `versions`, each with its `_locate`."""
    located = {name: _locate(members, versions) for name, members in _segments(reader).items()}
    return {name: index for name, index in located.items() if (index >= 0).any()}


def _bucket_prefix(segment: str, wta: WtaSettings) -> str:
    return f"{segment}/wta-{wta.k}-{wta.w}-{wta.m}"


def _lacks_buckets(reader: Any, segment: str, wta: WtaSettings) -> bool:
    return not reader.cursor().set_key(f"{_bucket_prefix(segment, wta)}/occupied".encode())


def _is_ready(reader: Any, versions: Array, settings: Settings) -> bool:
    needed = _needed(reader, versions)
    if settings.proposer == "wta" and any(_lacks_buckets(reader, name, settings.wta) for name in needed):
        return False
    return sum(int((index >= 0).sum()) for index in needed.values()) == len(versions)


def _read(reader: Any, versions: Array, settings: Settings) -> Snapshot:
    proposers: list[Proposer] = []
    needed = _needed(reader, versions)
    for name in needed:
        models = Models.from_buffers(*_get(reader, name, Models._fields))
        if settings.proposer == "wta":
            buckets = Buckets.from_buffers(*_get(reader, _bucket_prefix(name, settings.wta), Buckets._fields))
            proposers.append(WtaProposer(models, buckets, settings.wta))
        else:
            proposers.append(ExactProposer(models))
    return Snapshot(proposers, np.concatenate([np.empty(0, np.int64), *needed.values()]))


def _add_missing(writer: Any, database: Database, versions: Array) -> Array:
    """Write the versions that no segment holds; return the ids of those that Postgres has lost meanwhile.

    Segments that are mostly dead are dissolved into the new ones, and so are small ones, by size tier.
    """
    with database.transaction() as connection:
        active = active_versions(connection)
        live = np.concatenate([versions, active[~np.isin(active["id"], versions["id"])]])
        live = live[np.argsort(live["id"])]
        located = {name: _locate(members, live) for name, members in _segments(writer).items()}
        loose = np.ones(len(live), bool)
        for index in located.values():
            loose[index[index >= 0]] = False
        if not np.isin(live["id"][loose], versions["id"]).any():
            return np.empty(0, np.int32)

        weight = np.maximum(live["part_count"], 1)
        sizes = {name: int(weight[index[index >= 0]].sum()) for name, index in located.items()}
        for name in sorted(sizes, key=sizes.__getitem__):
            index, joining = located[name], int(weight[loose].sum())
            if (index < 0).mean() >= 0.5 or (sizes[name] <= 2 * joining and sizes[name] < SEGMENT_PARTS // 2):
                loose[index[index >= 0]] = True
                for key in _keys(writer):
                    if key.startswith(name):
                        writer.delete(key.encode())

        removed = []
        numbers = np.cumsum(weight[loose]) // SEGMENT_PARTS
        for group in np.split(live[loose], np.flatnonzero(np.diff(numbers)) + 1):
            ids, models = load_models(connection, group["id"])
            found = np.isin(group["id"], ids)
            removed.append(group["id"][~found])
            if found.any():
                members = group[found][["id", "fingerprint"]].astype(_MEMBER)
                _put(writer, uuid.uuid4().hex, {"members": members, **models._asdict()})
    return np.concatenate(removed)


def _add_buckets(writer: Any, versions: Array, wta: WtaSettings) -> None:
    for name in _needed(writer, versions):
        if _lacks_buckets(writer, name, wta):
            models = Models.from_buffers(*_get(writer, name, Models._fields))
            _put(writer, _bucket_prefix(name, wta), build_buckets(models, wta)._asdict())

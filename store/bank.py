"""The filter bank: models and their hash buckets in LMDB, read in place and shared between processes.

It is a cache of Postgres, in immutable segments. The group `<segment>` holds the arrays of `Models` and
`members`, the id and fingerprint of each model version. `<segment>/wta-K-W-M` holds those of `Buckets`.
"""

import uuid
from typing import NamedTuple

import lmdb
import numpy as np

from sightdb.detect.buckets import Buckets, build_buckets
from sightdb.detect.exact import ExactProposer
from sightdb.detect.geometry import Array
from sightdb.detect.model import Models
from sightdb.detect.proposer import Proposer
from sightdb.detect.settings import WtaSettings
from sightdb.detect.wta import WtaProposer
from sightdb.errors import SightdbError
from sightdb.store.database import Database
from sightdb.store.mapped import Transaction, environment
from sightdb.store.versions import active_versions, load_models

FORMAT = 1
"""Part of the folder's name. Raise it when an array's layout or the hash changes."""

SEGMENT_PARTS = 16_384
_MEMBER = np.dtype([("id", "<i4"), ("fingerprint", "<i8")])


class Snapshot(NamedTuple):
    """Later changes to the bank do not affect it."""

    proposers: list[Proposer]
    pinned: Array
    """For each of their models in turn, its index among the versions asked for, or -1."""


def snapshot(database: Database, versions: Array, wta: WtaSettings | None) -> Snapshot:
    """Proposers for `versions`, which are sorted by id: hashed ones, or without `wta` exact ones.

    What the bank lacks is built from Postgres first.
    """
    folder, obtainable = database.home / f"bank-{FORMAT}", versions
    try:
        bank = environment(folder)
        # It can take a second round: another writer may drop a retired version straight away.
        while not _is_ready(reader := bank.read(), obtainable, wta):
            with bank.write() as writer:
                obtainable = obtainable[
                    ~np.isin(obtainable["id"], _add_segments(writer, database, obtainable))
                ]
                if wta:
                    _add_buckets(writer, versions, wta)
        needed = _needed(reader, versions)
        proposers = [_proposer(reader, segment, wta) for segment in needed]
    except lmdb.Error as error:
        remedy = f"delete {folder} and it will be rebuilt"
        raise SightdbError(f"the filter bank failed: {error}; {remedy}") from error
    return Snapshot(proposers, np.concatenate([np.empty(0, np.int64), *needed.values()]))


def _models(bank: Transaction, segment: str) -> Models:
    return Models.from_buffers(*bank.get(segment, Models._fields))


def _bucket_group(segment: str, wta: WtaSettings) -> str:
    return f"{segment}/wta-{wta.k}-{wta.w}-{wta.m}"


def _proposer(bank: Transaction, segment: str, wta: WtaSettings | None) -> Proposer:
    if wta is None:
        return ExactProposer(_models(bank, segment))
    buckets = Buckets.from_buffers(*bank.get(_bucket_group(segment, wta), Buckets._fields))
    return WtaProposer(_models(bank, segment), buckets, wta)


def _locate(bank: Transaction, versions: Array) -> dict[str, Array]:
    """For each member of each segment, its index in `versions`, or -1.

    Fingerprints tell apart the equal ids of another database, such as a restored one.
    """
    located, padded = {}, np.append(versions, np.zeros(1, versions.dtype))
    for segment, _, name in (key.partition("/") for key in bank.keys()):  # noqa: SIM118
        if name == "members":
            members = bank.get(segment, [name])[0].view(_MEMBER)
            index = np.searchsorted(versions["id"], members["id"])
            located[segment] = np.where(_as_members(padded[index]) == members, index, -1)
    return located


def _as_members(versions: Array) -> Array:
    return versions[["id", "fingerprint"]].astype(_MEMBER)


def _needed(bank: Transaction, versions: Array) -> dict[str, Array]:
    return {segment: index for segment, index in _locate(bank, versions).items() if (index >= 0).any()}


def _without_buckets(bank: Transaction, versions: Array, wta: WtaSettings) -> list[str]:
    keys = set(bank.keys())
    return [name for name in _needed(bank, versions) if f"{_bucket_group(name, wta)}/starts" not in keys]


def _add_buckets(writer: Transaction, versions: Array, wta: WtaSettings) -> None:
    for segment in _without_buckets(writer, versions, wta):
        writer.put(_bucket_group(segment, wta), build_buckets(_models(writer, segment), wta)._asdict())


def _holds(bank: Transaction, versions: Array) -> bool:
    return sum(int((index >= 0).sum()) for index in _locate(bank, versions).values()) == len(versions)


def _is_ready(bank: Transaction, versions: Array, wta: WtaSettings | None) -> bool:
    return _holds(bank, versions) and not (wta and _without_buckets(bank, versions, wta))


def _add_segments(writer: Transaction, database: Database, versions: Array) -> list[int]:
    """Write `versions` and every active one that no segment holds. Returns ids that Postgres has lost."""
    if _holds(writer, versions):
        return []
    lost = []
    with database.transaction() as connection:
        active = active_versions(connection)
        live = np.concatenate([versions, active[~np.isin(active["id"], versions["id"])]])
        loose = _compact(writer, live[np.argsort(live["id"])])
        numbers = np.cumsum(_sizes(loose)) // SEGMENT_PARTS
        for group in np.split(loose, np.flatnonzero(np.diff(numbers)) + 1):
            ids, models = load_models(connection, group["id"])
            found = np.isin(group["id"], ids)
            lost += group["id"][~found].tolist()
            if found.any():
                writer.put(uuid.uuid4().hex, {"members": _as_members(group[found]), **models._asdict()})
    return lost


def _sizes(versions: Array) -> Array:
    return versions["part_count"].clip(1)


def _compact(writer: Transaction, live: Array) -> Array:
    """Drop the segments that should merge with the new versions; return the versions left in none.

    A segment goes if it is half dead, or if it is small and at most twice the size of what is being written.
    So a model is rewritten only a logarithmic number of times.
    """
    located, sizes, loose = _locate(writer, live), _sizes(live), np.ones(len(live), bool)
    alive = {segment: index[index >= 0] for segment, index in located.items()}
    for index in alive.values():
        loose[index] = False
    for size, segment in sorted((sizes[index].sum(), segment) for segment, index in alive.items()):
        half_dead = 2 * len(alive[segment]) <= len(located[segment])
        if half_dead or size <= min(2 * sizes[loose].sum(), SEGMENT_PARTS // 2):
            loose[alive[segment]] = True
            writer.delete(segment)
    return live[loose]

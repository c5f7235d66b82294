"""Locates model versions in the filter bank's segments, and writes and merges segments.

Throughout, `versions` are VERSION records (see `catalog/versions.py`), sorted by id.
"""

import uuid
from collections.abc import Callable, Container
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sightdb.detect.arrays import Ints, Records
from sightdb.detect.interface import ModelType
from sightdb.store.bank.environment import Environment, Transaction
from sightdb.store.catalog.versions import active_versions, fingerprint, load_models, same_engine
from sightdb.store.postgres.database import Database

SEGMENT_PARTS = 16_384
_SEGMENTS_PER_COMMIT = 4  # A writer holds what it has not committed in memory.
_PARTLESS_SIZE = 24
FOREST_PREFIX = "forest-"
"""Starts the name of the forest's group, the only one that is not a segment."""
_MEMBER = np.dtype([("id", "<i4"), ("fingerprint", "<i8")])


def models_of(bank: Transaction, segment: str, model_type: ModelType) -> Any:
    """Return a segment's models as one `model_type`, whose arrays are mapped from the bank."""
    return model_type.from_buffers(*bank.get(segment, model_type._fields))


def segments_for(bank: Transaction, versions: Records) -> dict[str, NDArray[np.int64]]:
    """Return the segments that hold any of `versions`, each with its members' indices there, or -1."""
    return {segment: index for segment, index in _locate(bank, versions).items() if (index >= 0).any()}


def holds_all(bank: Transaction, versions: Records) -> bool:
    """Return whether every version lies in a segment."""
    return sum(int((index >= 0).sum()) for index in _locate(bank, versions).values()) == len(versions)


def add_segments(
    bank: Environment, database: Database, versions: Records, model_type: ModelType
) -> list[int]:
    """Write segments for `versions`, and for all active versions of their engine that lie in none.

    Return the ids of the versions that Postgres no longer has.
    """
    deleted_ids = list[int]()
    if holds_all(bank.read(), versions):
        return deleted_ids
    while True:
        with bank.write() as writer, database.transaction() as connection:
            active = active_versions(connection)
            live = np.concatenate([versions, active[~np.isin(active["id"], versions["id"])]])
            live = live[np.argsort(live["id"])]
            unplaced = _compact(writer, live[~np.isin(live["id"], deleted_ids)], versions[0])
            offsets = np.cumsum(_sizes(unplaced)) - _sizes(unplaced)
            boundaries = np.flatnonzero(np.diff(offsets // SEGMENT_PARTS)) + 1
            for group in np.split(unplaced, boundaries)[:_SEGMENTS_PER_COMMIT]:
                ids, models = load_models(connection, group["id"], model_type)
                found = np.isin(group["id"], ids)
                deleted_ids += group["id"][~found].tolist()
                if found.any():
                    writer.put(uuid.uuid4().hex, {"members": _as_members(group[found]), **models._asdict()})
        if offsets.max(initial=0) < _SEGMENTS_PER_COMMIT * SEGMENT_PARTS:
            return deleted_ids


def _locate(
    bank: Transaction, versions: Records, skipped: Container[str] = ()
) -> dict[str, NDArray[np.int64]]:
    """Match members by id and fingerprint, since another database, such as a restored one, reuses ids."""
    located, ids = {}, np.append(versions["id"], np.int32(0))
    fingerprints = np.append(versions["fingerprint"], 0)
    for segment, _, name in (key.partition("/") for key in bank.keys()):  # noqa: SIM118
        if name == "members" and segment not in skipped:
            members = bank.get(segment, [name])[0].view(_MEMBER)
            index = np.searchsorted(ids[:-1], members["id"])
            same = (ids[index] == members["id"]) & (fingerprints[index] == members["fingerprint"])
            located[segment] = np.where(same, index, -1)
    return located


def _as_members(versions: Records) -> Records:
    return versions[["id", "fingerprint"]].astype(_MEMBER)


def _sizes(versions: Records) -> Ints:
    return np.where(versions["part_count"], versions["part_count"], _PARTLESS_SIZE)


def _compact(writer: Transaction, live: Records, new_version: Records) -> Records:
    """Drop the segments that should merge with the new versions; return the versions left in none.

    A segment goes if it is half dead, or if it is small and at most twice the size of what is being written.
    So a model is rewritten only a logarithmic number of times.
    """
    located = _locate(writer, live)
    sizes = _sizes(live)
    is_same_engine = same_engine(live, new_version)
    unplaced = is_same_engine.copy()
    alive = {segment: index[index >= 0] for segment, index in located.items()}
    for index in alive.values():
        unplaced[index] = False
    mergeable = {segment: index for segment, index in alive.items() if is_same_engine[index].all()}
    for size, segment in sorted((sizes[index].sum(), segment) for segment, index in mergeable.items()):
        half_dead = 2 * len(alive[segment]) <= len(located[segment])
        if half_dead or size <= min(2 * int(sizes[unplaced].sum()), SEGMENT_PARTS // 2):
            unplaced[alive[segment]] = True
            writer.delete(segment)
    return np.compress(unplaced, live)


def damaged_segments(
    bank: Transaction, versions: Records, model_type_of: Callable[[str], ModelType]
) -> set[str]:
    """Return the segments whose bytes are not as written, or whose weights are not those of `versions`."""
    keys = {*bank.keys()}
    damaged = {key.partition("/")[0] for key in keys if not bank.is_intact(key)}
    groups = {key.partition("/")[0] for key in keys if not key.startswith(FOREST_PREFIX)}
    damaged |= {segment for segment in groups if f"{segment}/members" not in keys}
    for segment, index in _locate(bank, versions, damaged).items():
        if (index < 0).all():
            continue
        model_type = model_type_of(versions["engine"][index.max()].decode())
        if not {f"{segment}/{name}" for name in model_type._fields} <= keys:
            damaged.add(segment)
            continue
        members = zip(index, models_of(bank, segment, model_type).singles(), strict=True)
        if any(row >= 0 and fingerprint(model) != versions["fingerprint"][row] for row, model in members):
            damaged.add(segment)
    return damaged

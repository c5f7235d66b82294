"""Which model versions lie in which segments of the filter bank, and how segments are made and merged."""

import uuid
from collections.abc import Callable, Container
from typing import Any

import numpy as np

from sightdb.detect.arrays import Array
from sightdb.detect.interface import ModelType
from sightdb.store.bank.environment import Environment, Transaction
from sightdb.store.catalog.versions import active_versions, fingerprint, load_models, same_engine
from sightdb.store.postgres.database import Database

SEGMENT_PARTS = 16_384
_SEGMENTS_A_COMMIT = 4  # A writer holds what it has not committed in memory.
_PARTLESS_SIZE = 24
FOREST_PREFIX = "forest-"
"""Of the one group that is no segment."""
_MEMBER = np.dtype([("id", "<i4"), ("fingerprint", "<i8")])


def models_of(bank: Transaction, segment: str, model_type: ModelType) -> Any:
    return model_type.from_buffers(*bank.get(segment, model_type._fields))


def segments_for(bank: Transaction, versions: Array) -> dict[str, Array]:
    """For each member of each segment that has any of `versions`, its index among them, or -1."""
    return {segment: index for segment, index in _locate(bank, versions).items() if (index >= 0).any()}


def holds_all(bank: Transaction, versions: Array) -> bool:
    return sum(int((index >= 0).sum()) for index in _locate(bank, versions).values()) == len(versions)


def add_segments(bank: Environment, database: Database, versions: Array, model_type: ModelType) -> list[int]:
    """Write `versions`, of one engine and checkpoint, and every such active one that no segment holds.

    Returns ids that Postgres has lost.
    """
    lost = list[int]()
    if holds_all(bank.read(), versions):
        return lost
    while True:
        with bank.write() as writer, database.transaction() as connection:
            active = active_versions(connection)
            live = np.concatenate([versions, active[~np.isin(active["id"], versions["id"])]])
            live = live[np.argsort(live["id"])]
            loose = _compact(writer, live[~np.isin(live["id"], lost)], versions[0])
            before = np.cumsum(_sizes(loose)) - _sizes(loose)
            for group in np.split(loose, np.flatnonzero(np.diff(before // SEGMENT_PARTS)) + 1)[
                :_SEGMENTS_A_COMMIT
            ]:
                ids, models = load_models(connection, group["id"], model_type)
                found = np.isin(group["id"], ids)
                lost += group["id"][~found].tolist()
                if found.any():
                    writer.put(uuid.uuid4().hex, {"members": _as_members(group[found]), **models._asdict()})
        if before.max(initial=0) < _SEGMENTS_A_COMMIT * SEGMENT_PARTS:
            return lost


def _locate(bank: Transaction, versions: Array, skipped: Container[str] = ()) -> dict[str, Array]:
    """Fingerprints tell apart the equal ids of another database, such as a restored one."""
    located, ids = {}, np.append(versions["id"], np.int32(0))
    fingerprints = np.append(versions["fingerprint"], 0)
    for segment, _, name in (key.partition("/") for key in bank.keys()):  # noqa: SIM118
        if name == "members" and segment not in skipped:
            members = bank.get(segment, [name])[0].view(_MEMBER)
            index = np.searchsorted(ids[:-1], members["id"])
            same = (ids[index] == members["id"]) & (fingerprints[index] == members["fingerprint"])
            located[segment] = np.where(same, index, -1)
    return located


def _as_members(versions: Array) -> Array:
    return versions[["id", "fingerprint"]].astype(_MEMBER)


def _sizes(versions: Array) -> Array:
    return np.where(versions["part_count"], versions["part_count"], _PARTLESS_SIZE)


def _compact(writer: Transaction, live: Array, kind: Array) -> Array:
    """Drop the segments that should merge with the new versions; return the versions left in none.

    A segment goes if it is half dead, or if it is small and at most twice the size of what is being written.
    So a model is rewritten only a logarithmic number of times.
    """
    located = _locate(writer, live)
    sizes = _sizes(live)
    is_kindred = same_engine(live, kind)
    loose = is_kindred.copy()
    alive = {segment: index[index >= 0] for segment, index in located.items()}
    for index in alive.values():
        loose[index] = False
    kindred = {own: index for own, index in alive.items() if is_kindred[index].all()}
    for size, segment in sorted((sizes[index].sum(), segment) for segment, index in kindred.items()):
        half_dead = 2 * len(alive[segment]) <= len(located[segment])
        if half_dead or size <= min(2 * sizes[loose].sum(), SEGMENT_PARTS // 2):
            loose[alive[segment]] = True
            writer.delete(segment)
    left: Array = live[loose]
    return left


def damaged_segments(
    bank: Transaction, versions: Array, model_type_of: Callable[[str], ModelType]
) -> set[str]:
    """Return the segments whose bytes are not as written, or whose weights are not those of `versions`."""
    keys = {*bank.keys()}
    found = {key.partition("/")[0] for key in keys if not bank.is_intact(key)}
    groups = {key.partition("/")[0] for key in keys if not key.startswith(FOREST_PREFIX)}
    found |= {segment for segment in groups if f"{segment}/members" not in keys}
    for segment, index in _locate(bank, versions, found).items():
        if (index < 0).all():
            continue
        model_type = model_type_of(versions["engine"][index.max()].decode())
        if not {f"{segment}/{name}" for name in model_type._fields} <= keys or any(
            number >= 0 and fingerprint(model) != versions["fingerprint"][number]
            for number, model in zip(index, models_of(bank, segment, model_type).singles(), strict=True)
        ):
            found.add(segment)
    return found

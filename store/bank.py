"""The filter bank: models, hash buckets and sketches in LMDB, read in place and shared by processes.

It is a cache of Postgres, in immutable segments. The group `<segment>` holds the arrays of `Models` and
`members`, the id and fingerprint of each model version. `<segment>/wta-K-W-M` holds those of `Buckets`,
and `<segment>/sketch` those of `FilterSketches`.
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
from sightdb.detect.settings import Settings
from sightdb.detect.sketch import SketchProposer
from sightdb.detect.sketches import FilterSketches, sketch_filters
from sightdb.detect.wta import WtaProposer
from sightdb.errors import SightdbError
from sightdb.store.database import Database
from sightdb.store.mapped import Transaction, environment
from sightdb.store.versions import active_versions, load_models

FORMAT = 1
"""Part of the folder's name. Raise it when an array's layout, the hash or the shipped statistics change."""

SEGMENT_PARTS = 16_384
_MEMBER = np.dtype([("id", "<i4"), ("fingerprint", "<i8")])


class Snapshot(NamedTuple):
    """Later changes to the bank do not affect it."""

    proposers: list[Proposer]
    pinned: Array
    """For each of their models in turn, its index among the versions asked for, or -1."""


def snapshot(database: Database, versions: Array, settings: Settings) -> Snapshot:
    """Proposers for `versions`, which are sorted by id.

    What the bank lacks is built from Postgres first.
    """
    folder, obtainable = database.home / f"bank-{FORMAT}", versions
    try:
        bank = environment(folder)
        # It can take a second round: another writer may drop a retired version straight away.
        while not _is_ready(reader := bank.read(), obtainable, settings):
            with bank.write() as writer:
                obtainable = obtainable[
                    ~np.isin(obtainable["id"], _add_segments(writer, database, obtainable))
                ]
                _add_tables(writer, versions, settings)
        needed = _needed(reader, versions)
        proposers = [_proposer(reader, segment, settings) for segment in needed]
    except lmdb.Error as error:
        remedy = f"delete {folder} and it will be rebuilt"
        raise SightdbError(f"the filter bank failed: {error}; {remedy}") from error
    return Snapshot(proposers, np.concatenate([np.empty(0, np.int64), *needed.values()]))


def _models(bank: Transaction, segment: str) -> Models:
    return Models.from_buffers(*bank.get(segment, Models._fields))


def _tables_group(segment: str, settings: Settings) -> str:
    wta = settings.wta
    return f"{segment}/wta-{wta.k}-{wta.w}-{wta.m}" if settings.proposer == "wta" else f"{segment}/sketch"


def _proposer(bank: Transaction, segment: str, settings: Settings) -> Proposer:
    models, group = _models(bank, segment), _tables_group(segment, settings)
    if settings.proposer == "wta":
        return WtaProposer(models, Buckets.from_buffers(*bank.get(group, Buckets._fields)), settings.wta)
    if settings.proposer == "sketch":
        return SketchProposer(models, FilterSketches.from_buffers(*bank.get(group, FilterSketches._fields)))
    return ExactProposer(models)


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


def _without_tables(bank: Transaction, versions: Array, settings: Settings) -> list[str]:
    groups, needed = {key.rpartition("/")[0] for key in bank.keys()}, _needed(bank, versions)  # noqa: SIM118
    return [
        name
        for name in needed
        if settings.proposer != "exact" and _tables_group(name, settings) not in groups
    ]


def _add_tables(writer: Transaction, versions: Array, settings: Settings) -> None:
    for segment in _without_tables(writer, versions, settings):
        models = _models(writer, segment)
        tables = build_buckets(models, settings.wta) if settings.proposer == "wta" else sketch_filters(models)
        writer.put(_tables_group(segment, settings), tables._asdict())


def _holds(bank: Transaction, versions: Array) -> bool:
    return sum(int((index >= 0).sum()) for index in _locate(bank, versions).values()) == len(versions)


def _is_ready(bank: Transaction, versions: Array, settings: Settings) -> bool:
    return _holds(bank, versions) and not _without_tables(bank, versions, settings)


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

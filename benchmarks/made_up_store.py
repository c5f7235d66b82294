"""Generates a store for timing searches. Nothing in it comes from a picture.

A frame has ten detections, of 100,000 classes with Zipf frequencies, each drawn on its own. A third have the
confidence that a search shows, where a real sweep has one in fifty. Classes lie in groups of 50, and those in
families of 1,000, whatever their frequency. They have no weights, so a sweep must name other classes.
Every hundredth file shares its folder, its year and its camera; one such set is a collection, and one videos.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from sqlalchemy import Connection

from sightdb import Library
from sightdb.detect.arrays import Ints, Records
from sightdb.detect.dpm.model import Models
from sightdb.store.admin.backup import bulk_load
from sightdb.store.admin.vacuum import vacuum_after_writes
from sightdb.store.catalog.versions import fingerprint
from sightdb.store.postgres.expressions import raw
from sightdb.store.results import detections, packed_postings

CLASSES, A_FRAME, SIZE = 100_000, 10, (640, 480)
GROUPS, FAMILIES = 2000, 100
_CHANCES = np.cumsum(1 / np.arange(1, CLASSES + 1))
_EMPTY = fingerprint(Models.from_buffers(b"", b"", b"", b""))

_ROWS = """
    SET LOCAL search_path = sightdb_store;
    INSERT INTO class SELECT n, 'c' || n, 'c' || n, '/m/0c' || n FROM generate_series(1, {classes}) n;
    INSERT INTO checkpoint VALUES (1, 'none', 'none', NULL, 512, NULL, 'none');
    INSERT INTO model_version (
        id, class_id, number, active, source, fingerprint, calibration, tail_score, tail_scale, log_odds,
        slope, prior, component_count, part_count, engine, arrays,
        checkpoint_id, budget, floor
    ) SELECT id, id, 1, true, '', {empty}, '', 0, 1, 0, 1, 1, 1, 0, 'neural', '{{}}', 1, 1, 0 FROM class;
    INSERT INTO entity_parent SELECT mid, '/m/0g' || id % {groups} FROM class;
    INSERT INTO entity_parent SELECT '/m/0g' || n, '/m/0f' || n % {families}
    FROM generate_series(0, {groups} - 1) n;
    INSERT INTO settings VALUES (1, '{{}}');
    INSERT INTO model_set VALUES (1, '', '{{[1,{classes}]}}');
    INSERT INTO collection VALUES (1, 'default'), (2, 'few');
    INSERT INTO content SELECT n, sha256(int4send(n)),
        CASE WHEN {length} > 1 OR n % 100 = 1 THEN '{{0}}'::float8[] END
    FROM generate_series(1, {frames} / {length}) n;
    INSERT INTO coverage (content_id, chunk, settings_id, model_set_id) SELECT id, 0, 1, 1 FROM content;
    INSERT INTO file (id, raw_path, path, collection_id, content_id, recorded_at, metadata)
    SELECT id, path::bytea, path, 1 + (id % 100 = 0)::int, id, make_date(1925 + id::int % 100, 1, 1),
           jsonb_build_object('camera', (id % 100)::text)
    FROM content, format('/media/%s/%s.jpg', id % 100, id) path;
    INSERT INTO frame (id, content_id, chunk, time_s, end_s, width, height)
    SELECT n, (n - 1) / {length} + 1, 0, time_s, time_s + 1, {width}, {height}
    FROM generate_series(1, {frames}) n,
         LATERAL (SELECT CASE WHEN {length} > 1 OR n % 100 = 1 THEN (n - 1) % {length} END) times(time_s);
    INSERT INTO file_frame SELECT id, content_id, id FROM frame;
"""


def zipf(rng: np.random.Generator, count: int) -> Ints:
    """Draw class ids, each as often as it occurs."""
    return np.searchsorted(_CHANCES, rng.random(count) * _CHANCES[-1]) + 1


def made_up(rng: np.random.Generator, count: int) -> Records:
    """Return random STORED_DETECTION records."""
    found = np.ones(count, detections.STORED_DETECTION)
    found["class_id"] = found["version_id"] = zipf(rng, count)
    found["score"] = found["confidence"] = rng.uniform(0.01, 1, count) ** 3
    sides = rng.uniform(0.05, 0.6, (count, 2))
    corners = rng.random((count, 2)) * (1 - sides)
    found["box"] = np.hstack([corners, corners + sides]) * (SIZE * 2)
    return found


def add_frames(connection: Connection, frames: int, length: int = 1) -> None:
    """Fill an empty store with the classes, and with files of `length` frames that show nothing yet."""
    sizes = {"classes": CLASSES, "groups": GROUPS, "families": FAMILIES, "width": SIZE[0], "height": SIZE[1]}
    raw(connection).execute(_ROWS.format(empty=_EMPTY, frames=frames, length=length, **sizes))


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("home", type=Path, help="a new folder")
    options.add_argument("--frames", type=int, default=2_000_000)
    options.add_argument(
        "--length", type=int, default=1, help="frames of each file: more than 1 makes videos"
    )
    arguments = options.parse_args()
    rng = np.random.default_rng(0)
    tally = Counter[int]()
    with Library(arguments.home, "") as library:
        with library._database.transaction() as connection, bulk_load(raw(connection)):
            add_frames(connection, arguments.frames, arguments.length)
            for ids in np.array_split(np.arange(1, arguments.frames + 1), arguments.frames // 20_000 + 1):
                tally.update(
                    detections.add(connection, ids.repeat(A_FRAME), made_up(rng, A_FRAME * len(ids)))
                )
            detections.update_tallies(connection, tally)
        with library._database.session() as session:
            vacuum_after_writes(session, arguments.frames)
            packed_postings.pack(session)
            session.execute(
                "ANALYZE sightdb_store.class, sightdb_store.model_version, sightdb_store.entity_parent"
            )


if __name__ == "__main__":
    main()

"""Links a video's stored detections into tracks, and discards the tracks that new detections outdate.

A track needs one detection that a search shows by default, and every such detection is in one. So the classes
of a video that wait to be linked are those with such a detection and no track.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from sqlalchemy import Connection

from sightdb.results import SHOWN_CONFIDENCE
from sightdb.store.postgres.expressions import force_index_scans, raw
from sightdb.store.postgres.locks import lock_versions
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.results.tracks import frames, summaries
from sightdb.store.results.tracks.frames import EVERY_DETECTION, StoredFrame

if TYPE_CHECKING:
    from sightdb.detect.tracking.linker import Chain

_TRACKS_AT_ONCE = 200

_DISCARD = f"""
    WITH flagged AS (UPDATE {SCHEMA}.content SET untracked = true WHERE id = %(video)s AND NOT untracked)
    DELETE FROM {SCHEMA}.track t WHERE content_id = %(video)s AND (%(all)s OR EXISTS (
        SELECT FROM {SCHEMA}.model_version v
        WHERE v.class_id = t.class_id AND v.id <@ %(versions)s::text::int4multirange OFFSET 0))
"""
_TAKE = f"UPDATE {SCHEMA}.content SET untracked = false WHERE id = %s AND untracked"
_WAITING_CLASSES = f"""
    SELECT d.class_id FROM {SCHEMA}.frame r,
        LATERAL (SELECT * FROM {EVERY_DETECTION} d WHERE frame_id = r.id OFFSET 0) d
    WHERE r.content_id = %(video)s AND d.confidence >= {SHOWN_CONFIDENCE}::real
    EXCEPT SELECT class_id FROM {SCHEMA}.track WHERE content_id = %(video)s
"""
_ADD = (
    f"INSERT INTO {SCHEMA}.track (content_id, class_id) SELECT %s, unnest(%b::int[]) RETURNING class_id, id"
)
_COPY_BOXES = (
    f"COPY {SCHEMA}.track_box (track_id, class_id, frame_id, x0, y0, x1, y1) FROM STDIN (FORMAT BINARY)"
)
_SHARE = f"""
    INSERT INTO {SCHEMA}.file_track (file_id, track_id)
    SELECT f.id, t.id FROM {SCHEMA}.file f JOIN {SCHEMA}.track t USING (content_id)
    WHERE content_id = %s
      AND NOT EXISTS (SELECT FROM {SCHEMA}.file_track WHERE (file_id, track_id) = (f.id, t.id))
    ORDER BY f.id, t.start_s, t.id
"""


def discard(connection: Connection, video_id: int, versions: str | None) -> None:
    """Delete a locked video's tracks, or only those of the classes of `versions`, until it is linked anew."""
    parameters = {"video": video_id, "all": versions is None, "versions": versions or "{}"}
    raw(connection).execute(_DISCARD, parameters)


def lock_and_link(connection: Connection, video_id: int) -> None:
    """Do as `link`, in a transaction that has taken no lock yet."""
    force_index_scans(connection)
    lock_versions(connection, [])
    link(connection, video_id)


def link(connection: Connection, video_id: int) -> None:
    """Give tracks to those classes of a video that wait for them. It locks the video's content."""
    execute = raw(connection).execute
    if not execute(_TAKE, [video_id]).rowcount:
        return
    if class_ids := [key for (key,) in execute(_WAITING_CLASSES, {"video": video_id})]:
        chains = chains_of(frames.in_order(connection, video_id, class_ids))
        for batch in itertools.batched(chains, _TRACKS_AT_ONCE, strict=False):
            _store(connection, video_id, batch)
        share_with_files(connection, video_id)


def share_with_files(connection: Connection, video_id: int) -> None:
    """Give each file that holds a video its own id for each of the video's tracks."""
    raw(connection).execute(_SHARE, [video_id])


def chains_of(stored: Iterable[StoredFrame]) -> Iterator[tuple[int, Chain]]:
    """Yield each track with its class id, as it ends. Its members are (frame id, x0, y0, x1, y1)."""
    from sightdb.detect.tracking.linker import Linker, View  # Only a sweep of videos waits for SciPy.

    linkers = defaultdict[int, Linker](Linker)
    for frame in itertools.chain(stored, [None]):
        ended = []
        if frame is None or frame.starts_shot:
            ended += [(class_id, chain) for class_id, linker in linkers.items() for chain in linker.finish()]
        if frame is not None:
            view, found = View(frame.time_s, frame.camera_shift, frame.thumbnail), frame.detections
            open_classes = [class_id for class_id, linker in linkers.items() if linker.has_open_tracks]
            for class_id in sorted({*open_classes, *found["class_id"].tolist()}):
                of_class = found[found["class_id"] == class_id]
                members = [(frame.id, *box) for box in of_class["box"].tolist()]
                boxes = of_class["box"] / np.tile(frame.size, 2)
                chains = linkers[class_id].step(view, boxes, of_class["confidence"], members)
                ended += [(class_id, chain) for chain in chains]
        yield from ((key, chain) for key, chain in ended if chain.peak >= np.float32(SHOWN_CONFIDENCE))


def _store(connection: Connection, video_id: int, chains: Sequence[tuple[int, Chain]]) -> None:
    added = raw(connection).execute(_ADD, [video_id, [class_id for class_id, _ in chains]]).fetchall()
    by_class = sorted(chains, key=lambda entry: entry[0])
    with raw(connection).cursor() as cursor, cursor.copy(_COPY_BOXES) as copy:
        copy.set_types(["int8", "int4", "int8", *["float4"] * 4])
        for (class_id, track_id), (_, chain) in zip(sorted(added), by_class, strict=True):
            for member in chain.members:
                copy.write_row((track_id, class_id, *member))
    summaries.refresh(connection, [track_id for _, track_id in added])

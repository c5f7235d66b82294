"""Cuts a clip from a video for each run of consecutive matching frames, or for each track."""

import os
from typing import NamedTuple

from sqlalchemy import Connection

from sightdb.errors import SightdbError
from sightdb.indexer.formats.exports.folder import Folder
from sightdb.indexer.formats.exports.names import flat_stems
from sightdb.indexer.formats.exports.selection import Selection, Source, rows
from sightdb.indexer.media.sampling import SAME_TIME_S
from sightdb.indexer.media.sources import require_stamp
from sightdb.store.postgres.boxes import same_box
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.results.tracks.listing import TRACKS_OF_FILES, TrackFilter
from sightdb.store.search.statements import array_literal


class _Clip(NamedTuple):
    source: Source
    start_s: float
    end_s: float
    suffix: str = ""


def write_folder(folder: Folder, connection: Connection, selection: Selection) -> int:
    """Write a clip for each run of frames, and count them."""
    _require_subject(selection)
    return _write(folder, connection, _runs(connection, selection))


def write_track_folder(folder: Folder, connection: Connection, selection: Selection) -> int:
    """Write a clip for each track, and count them."""
    _require_subject(selection)
    return _write(folder, connection, _tracks(connection, selection))


def _require_subject(selection: Selection) -> None:
    if not (selection.query or selection.classes or (selection.tracks and selection.tracks.ids)):
        raise SightdbError("say what the clips should show, with --query, --classes or --track")


def _write(folder: Folder, connection: Connection, clips: list[_Clip]) -> int:
    """Write MP4 files that are named for their videos and times."""
    from sightdb.indexer.media.cutting import cut  # Only this export waits for FFmpeg to load.

    def save(name: str, clip: _Clip) -> None:
        require_stamp(*clip.source)
        with folder.saving(name) as file:
            cut(clip.source.path, clip.start_s, clip.end_s, file)

    stems = flat_stems(clip.source.path for clip in clips)
    named = {
        f"{stems[clip.source.path]}_{clip.start_s:08.3f}-{clip.end_s:08.3f}{clip.suffix}.mp4": clip
        for clip in clips
    }
    folder.claim(connection, dict.fromkeys(named))
    return len(folder.write_each(named, save))


def _tracks(connection: Connection, selection: Selection) -> list[_Clip]:
    """Return the selected tracks: with a query, those that pass through a frame that matches.

    Unless classes are given, they are the objects that the query names. Free text names none, and takes all.
    """
    wanted = selection.tracks or TrackFilter()
    conditions = [
        selection.within.condition,
        wanted.file_condition,
        wanted.condition(selection.min_confidence),
    ]
    if selection.classes:
        conditions.append(f"t.class_id = ANY({array_literal(selection.classes)})")
    if query := selection.query:
        takes_any = selection.classes or query.resolved.keys() == query.probes.keys()
        is_asked_for = "true" if takes_any else f"(d.class_id, d.rank) IN ({query.evidence()})"
        conditions.append(f"""t.id IN (
            SELECT member.track_id FROM ({selection.frames}) r, LATERAL (
                SELECT * FROM {SCHEMA}.detection d WHERE d.frame_id = r.id AND {is_asked_for}
            ) found JOIN {SCHEMA}.track_box member ON {same_box("member", "found")})""")
    statement = f"""
        SELECT f.raw_path, f.stamp, t.start_s, t.end_s, ft.id FROM {TRACKS_OF_FILES}
        WHERE {" AND ".join(conditions)} ORDER BY 1, 3, 5
    """
    return [
        _Clip(Source(os.fsdecode(path), stamp), start_s, end_s, f"_track{track_id}")
        for path, stamp, start_s, end_s, track_id in rows(connection, statement)
    ]


def _runs(connection: Connection, selection: Selection) -> list[_Clip]:
    statement = f"""
        SELECT raw_path, stamp, time_s, end_s FROM ({selection.frames_showing_classes}) frames
        WHERE time_s IS NOT NULL ORDER BY raw_path, time_s
    """
    runs = list[_Clip]()
    for path, stamp, time_s, end_s in rows(connection, statement):
        source = Source(os.fsdecode(path), stamp)
        if runs and runs[-1].source == source and runs[-1].end_s >= time_s - SAME_TIME_S:
            runs[-1] = runs[-1]._replace(end_s=end_s)
        else:
            runs.append(_Clip(source, time_s, end_s))
    return runs

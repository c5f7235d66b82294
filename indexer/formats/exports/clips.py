"""Cuts a clip from a video for each run of consecutive matching frames."""

import os
from typing import NamedTuple

from sqlalchemy import Connection

from sightdb.errors import SightdbError
from sightdb.indexer.formats.exports.folder import Folder
from sightdb.indexer.formats.exports.names import flat_stems
from sightdb.indexer.formats.exports.selection import Selection, Source, rows
from sightdb.indexer.media.sampling import SAME_TIME_S
from sightdb.indexer.media.sources import require_stamp


class _Clip(NamedTuple):
    source: Source
    start_s: float
    end_s: float


def write_folder(folder: Folder, connection: Connection, selection: Selection) -> int:
    """Write the clips as MP4 files that are named for their videos and times, and count them."""
    from sightdb.indexer.media.cutting import cut  # Only this export waits for FFmpeg to load.

    def save(name: str, clip: _Clip) -> None:
        require_stamp(*clip.source)
        with folder.saving(name) as file:
            cut(clip.source.path, clip.start_s, clip.end_s, file)

    if not (selection.query or selection.classes):
        raise SightdbError("say what the clips should show, with --query or --classes")
    runs = _runs(connection, selection)
    stems = flat_stems(clip.source.path for clip in runs)
    clips = {f"{stems[clip.source.path]}_{clip.start_s:08.3f}-{clip.end_s:08.3f}.mp4": clip for clip in runs}
    folder.claim(connection, dict.fromkeys(clips))
    return len(folder.write_each(clips, save))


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

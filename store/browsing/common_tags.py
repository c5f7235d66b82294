"""Finds the commonest rows of the view `tags` in a sample of the files, and picks a cover for each."""

import os
from collections import Counter, defaultdict
from typing import NamedTuple

from sqlalchemy import Connection

from sightdb.result_lists import Results
from sightdb.results import SHOWN_CONFIDENCE, TagCount
from sightdb.store.browsing import sample
from sightdb.store.postgres.boxes import box_area
from sightdb.store.postgres.expressions import force_index_scans, int_array, raw, transposed
from sightdb.store.postgres.schema import SCHEMA

_SAMPLED_FILES = 1000
_MAX_CHUNKS, _MIN_VIDEOS = 200, 3
"""A video's tags cost in proportion to its length, so only so many of the sample's videos are read."""
_COVERS_COMPARED = 8

_CHUNKS = f"""
    SELECT f.id, cardinality(c.chunk_starts) FROM unnest(%s::int8[]) WITH ORDINALITY drawn(id, place)
    JOIN {SCHEMA}.file f USING (id) JOIN {SCHEMA}.content c ON c.id = f.content_id ORDER BY place
"""
_TAGS = f"""
    SELECT lower(t.tag), t.tag, t.class, f.id
    FROM {SCHEMA}.file f, LATERAL (SELECT * FROM public.tags WHERE path = f.path OFFSET 0) t
    WHERE f.id = ANY(%s::int8[]) ORDER BY t.confidence DESC, f.id
"""
# A good cover has a sure and large object. In a video, only the best frames of tracks are tried.
_COVERS = f"""
    SELECT place, ff.id, f.raw_path, r.time_s
    FROM unnest(%b::int[], %b::text[], %b::int8[]) wanted(place, name, file_id)
    JOIN {SCHEMA}.class c USING (name) JOIN {SCHEMA}.file f ON f.id = wanted.file_id, LATERAL (
        SELECT id FROM {SCHEMA}.frame WHERE content_id = f.content_id AND time_s IS NULL
        UNION ALL SELECT frame_id FROM {SCHEMA}.track
        WHERE (content_id, class_id) = (f.content_id, c.id) AND confidence >= {SHOWN_CONFIDENCE}
    ) best(id), LATERAL (
        SELECT * FROM {SCHEMA}.detection WHERE (frame_id, class_id, rank) = (best.id, c.id, 1) OFFSET 0
    ) d JOIN {SCHEMA}.frame r ON r.id = d.frame_id
    JOIN {SCHEMA}.file_frame ff ON ff.frame_id = r.id
    WHERE ff.file_id = f.id
    ORDER BY d.confidence * ({box_area("d")} / r.width / r.height) ^ 0.25 DESC, ff.id
"""


class _Use(NamedTuple):
    """One file's tag."""

    name: str
    class_name: str
    file_id: int


def common_tags(connection: Connection, limit: int) -> Results[TagCount]:
    """Return up to `limit` tags, those of the most files first."""
    force_index_scans(connection)
    weights = _weighted_sample(connection)
    by_tag = defaultdict[str, list[_Use]](list)
    for key, *use in raw(connection).execute(_TAGS, [int_array([*weights])], prepare=False):
        by_tag[key].append(_Use(*use))
    files = {key: sum(weights[use.file_id] for use in uses) for key, uses in by_tag.items()}
    commonest = sorted(files, key=lambda key: (-files[key], key))[:limit]
    is_estimate = any(weight != 1 for weight in weights.values())
    found = Results(of=TagCount)
    for key, cover in zip(commonest, _covers(connection, [by_tag[key] for key in commonest]), strict=True):
        (((name, class_name), _),) = Counter(use[:2] for use in by_tag[key]).most_common(1)
        count = round(float(f"{files[key]:.2g}") if is_estimate else files[key])
        found.append(TagCount(name, class_name, count, *cover, is_estimate))
    return found


def _weighted_sample(connection: Connection) -> dict[int, float]:
    """Return the ids of some files, each with the number of the store's files that it stands for."""
    ids, population = sample.draw(connection, _SAMPLED_FILES)
    photos, videos, chunks_read = list[int](), list[int](), 0
    for file_id, chunks in raw(connection).execute(_CHUNKS, [int_array(ids)]):
        if chunks is None:
            photos.append(file_id)
        elif (chunks_read := chunks_read + chunks) <= _MAX_CHUNKS or len(videos) < _MIN_VIDEOS:
            videos.append(file_id)
    weight = population / max(1, len(ids))
    video_weight = weight * (len(ids) - len(photos)) / max(1, len(videos))
    return dict.fromkeys(photos, weight) | dict.fromkeys(videos, video_weight)


def _covers(connection: Connection, tags: list[list[_Use]]) -> list[tuple[int, str, float | None]]:
    """Return a frame's id, path and time for each tag, from among its surest uses. Repeats are avoided."""
    if not tags:
        return []
    wanted = [(place, *use[1:]) for place, uses in enumerate(tags) for use in uses[:_COVERS_COMPARED]]
    choices = defaultdict(list)
    for place, frame_id, path, time_s in raw(connection).execute(_COVERS, transposed(wanted), prepare=False):
        choices[place].append((frame_id, os.fsdecode(path), time_s))
    covers = list[tuple[int, str, float | None]]()
    for place in range(len(tags)):
        covers.append(min(choices[place], key=covers.count))
    return covers

"""Selects the files, frames and detections of an export, and streams them from Postgres."""

import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection

from sightdb.detect.geometry import best_labels
from sightdb.results import Box
from sightdb.store.catalog.versions import IS_GENERAL
from sightdb.store.postgres.expressions import JOIN_FILES, raw, real
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.results.tracks.listing import TrackFilter
from sightdb.store.search.filters import FileFilter
from sightdb.store.search.statements import Query, array_literal

_BATCH = 50_000
# A general name such as room, or one outside the everyday vocabulary, is a scene where it takes the frame.
_IS_SCENE = """v.tag_role = 'scene'
    OR (v.tag_role IN ('general', 'finer') AND (d.x0, d.y0, d.x1, d.y1) = (0, 0, width, height))"""


class Source(NamedTuple):
    """An indexed file, with the stamp that it had then."""

    path: str
    stamp: str | None


class Category(NamedTuple):
    """A class, as a dataset lists it."""

    name: str
    mid: str | None


class Label(NamedTuple):
    """A detection, as a dataset lists it."""

    category: Category
    confidence: float
    box: Box


class LabelledFrame(NamedTuple):
    """A photo, or a video's frame at `time_s`, with its labels, most confident first."""

    frame_id: int
    source: Source
    time_s: float | None
    width: int
    height: int
    labels: list[Label]


class Selection(NamedTuple):
    """The detections to export."""

    within: FileFilter
    query: Query | None
    """The search that frames must match, if any."""
    classes: Sequence[int] | None
    min_confidence: float
    complete: bool
    """Whether a dataset keeps every label of an object, and not only the most confident."""
    tracks: TrackFilter | None = None
    """If it is given, only those tracks' detections are selected, and the frames that have one."""

    @property
    def frames(self) -> str:
        """Return SQL for the selected frames, a row for each file that has one."""
        matching = f" AND ff.id IN (SELECT frame_id FROM ({self.query.statement}) m)" if self.query else ""
        if self.tracks:
            matching += f" AND {self.tracks.file_condition}"
            matching += f" AND EXISTS (SELECT FROM {SCHEMA}.detection d WHERE {self._is_wanted('r')})"
        return f"""
            SELECT ff.id AS frame_id, f.path, k.name AS collection, r.time_s, r.end_s, r.width, r.height,
                   r.id, f.raw_path, f.stamp
            FROM {SCHEMA}.frame r {JOIN_FILES} JOIN {SCHEMA}.collection k ON k.id = f.collection_id
            WHERE {self.within.condition}{matching}
        """

    @property
    def frames_showing_classes(self) -> str:
        """Return SQL for the selected frames, less those that show none of `classes` if that is given."""
        shown = f" WHERE EXISTS (SELECT FROM {SCHEMA}.detection d WHERE {self._is_wanted()})"
        return f"SELECT * FROM ({self.frames}) frames{shown if self.classes else ''}"

    @property
    def detections(self) -> str:
        """Return SQL for the selected detections, each with its frame's columns."""
        return f"""
            SELECT frames.*, c.name AS class, c.mid, d.class_id, d.score, d.confidence, d.x0, d.y0, d.x1, d.y1
            FROM ({self.frames}) frames JOIN {SCHEMA}.detection d ON {self._is_wanted()}
            JOIN {SCHEMA}.class c ON c.id = d.class_id
        """

    def _is_wanted(self, frame: str = "frames") -> str:
        among = f" AND d.class_id = ANY({array_literal(self.classes)})" if self.classes else ""
        tracked = f" AND {self.tracks.holds('d', self.min_confidence)}" if self.tracks else ""
        return f"d.frame_id = {frame}.id AND d.confidence >= {real(self.min_confidence)}{among}{tracked}"

    def named_categories(self, connection: Connection) -> list[Category]:
        """Return `classes`, each once, in the order in which they were named."""
        ids = f"{array_literal(self.classes or [])}::int[]"
        named = f"SELECT name, mid FROM {SCHEMA}.class WHERE id = ANY({ids})"
        return [*map(Category._make, rows(connection, f"{named} ORDER BY array_position({ids}, id)"))]

    def labelled_frames(self, connection: Connection) -> Iterator[LabelledFrame]:
        """Yield the selected frames in order of path and time, including those with no label.

        A scene is no object, and its box is the whole frame. So it is left out, unless it is asked for.
        """
        is_listed = "true" if self.complete or self.classes else f"({_IS_SCENE}) IS NOT TRUE"
        statement = f"""
            SELECT frames.frame_id, raw_path, stamp, time_s, width, height,
                   {is_listed} AND c.id IS NOT NULL, {IS_GENERAL},
                   c.name, c.mid, d.confidence, d.x0, d.y0, d.x1, d.y1
            FROM ({self.frames}) frames LEFT JOIN {SCHEMA}.detection d ON {self._is_wanted()}
            LEFT JOIN {SCHEMA}.model_version v ON (v.class_id, v.number) = (d.class_id, d.version)
            LEFT JOIN {SCHEMA}.class c ON c.id = d.class_id
            ORDER BY raw_path, time_s, d.confidence DESC, d.score DESC, c.name, d.rank
        """
        for frame, found in itertools.groupby(rows(connection, statement), lambda row: row[:6]):
            frame_id, path, stamp, time_s, width, height = frame
            listed = [row[7:] for row in found if row[6]]
            labels = [Label(Category(name, mid), value, (*box,)) for _, name, mid, value, *box in listed]
            if len(labels) > 1 and not self.complete:
                boxes, is_general = np.array([label.box for label in labels]), [row[0] for row in listed]
                labels = [labels[kept] for kept in best_labels(boxes, np.array(is_general), 1)]
            yield LabelledFrame(frame_id, Source(os.fsdecode(path), stamp), time_s, width, height, labels)


def batches(connection: Connection, statement: str) -> Iterator[list[Any]]:
    """Yield a statement's rows in lists, so that they are never all in memory."""
    with raw(connection).cursor("export") as cursor:
        raw(connection).execute("SET LOCAL cursor_tuple_fraction = 1")
        cursor.execute(statement)
        while batch := cursor.fetchmany(_BATCH):
            yield batch


def rows(connection: Connection, statement: str) -> Iterator[Any]:
    """Yield the rows of `batches` one at a time."""
    return itertools.chain.from_iterable(batches(connection, statement))


def sources(connection: Connection, frames: str) -> list[Source]:
    """Return the files that some frames are from, in order of path. `frames` is SQL from a `Selection`."""
    statement = f"SELECT DISTINCT raw_path, stamp FROM ({frames}) frames ORDER BY 1"
    return [Source(os.fsdecode(path), stamp) for path, stamp in rows(connection, statement)]

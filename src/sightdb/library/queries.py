"""The methods of `Library` that search, export and query stored detections."""

import logging
import os
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any, BinaryIO, NamedTuple

from sqlalchemy import Connection

from sightdb.detect.settings import require
from sightdb.errors import SightdbError
from sightdb.indexer.engines.neural.queries import embed_example, embed_texts
from sightdb.indexer.media.sources import canonical
from sightdb.indexer.scoring.examples import describe_example
from sightdb.indexer.scoring.thresholds import query_at_precision
from sightdb.library.arguments import class_filter, no_progress, probability
from sightdb.library.base import LibraryBase
from sightdb.requests import PathLike, PictureLike
from sightdb.results import SHOWN_CONFIDENCE, Box, HitCount, Hits, Progress, Rows
from sightdb.store.catalog import classes as catalog
from sightdb.store.postgres.embedded import binaries
from sightdb.store.postgres.expressions import force_index_scans
from sightdb.store.postgres.user_queries import run_query
from sightdb.store.results.tracks.listing import TrackFilter, require_tracks, track_filter, warn_if_waiting
from sightdb.store.search.counting import count_hits
from sightdb.store.search.embeddings import Embeddings
from sightdb.store.search.filters import Date, FileFilter, Where, file_filter
from sightdb.store.search.floor_warnings import floor_warnings
from sightdb.store.search.requests import answer, prepare
from sightdb.store.search.statements import Query

log = logging.getLogger(__name__)

_MAX_HITS = 10**9


def _warn_below_floor(connection: Connection, query: Query) -> None:
    by_confidence = defaultdict[float, list[int]](list)
    for term in query.resolved.values():
        if term.classes:
            by_confidence[term.min_confidence] += term.classes
    for threshold, class_ids in by_confidence.items():
        for message in floor_warnings(connection, class_ids, threshold):
            log.warning("%s", message)


class _Filters(NamedTuple):
    """The arguments that narrow the files, as a user gave them."""

    collection: str | None
    path: PathLike | None
    since: Date | None
    until: Date | None
    where: Where | None
    media: str | None

    def checked(self, connection: Connection, tracks: TrackFilter | None) -> FileFilter:
        if tracks and self.media == "photo":
            raise SightdbError("only videos have tracks; leave out --media photo")
        within = None if self.path is None else canonical(self.path)
        media = self.media or ("video" if tracks else None)
        return file_filter(connection, self.collection, within, self.since, self.until, self.where, media)


class _Thresholds(NamedTuple):
    min_confidence: float | None
    precision: float | None
    min_seconds: float | None


class Queries(LibraryBase):
    """Searches, exports and queries what sweeps have stored."""

    def search(
        self,
        query: str = "",
        *,
        like: PictureLike | int | None = None,
        at_s: float = 0,
        box: Box | None = None,
        collection: str | None = None,
        path: PathLike | None = None,
        since: Date | None = None,
        until: Date | None = None,
        where: Where | None = None,
        media: str | None = None,
        min_confidence: float | None = None,
        precision: float | None = None,
        min_seconds: float | None = None,
        limit: int = 20,
        after: str | None = None,
    ) -> Hits:
        """Return a page of the frames that match a query, best first. A `limit` of 0 gives all.

        `collection`, `path`, `since`, `until`, `where` and `media`, which is `photo` or `video`, narrow the
        files. `where` maps manifest columns to a value or a list of values.
        Words that name no class are free text, which is compared with the stored embeddings.
        `like` asks for what looks like an example, or like the `box` in it: a `frame_id`, a video at `at_s`,
        or a picture in any form that `detect` takes. A store without embeddings compares its objects.
        `precision` sets each class's threshold to where its last evaluation reached that precision.
        `min_seconds` keeps to videos, and to objects whose tracks last that long.
        `after` is the `next` of the page before.
        """
        limit = int(limit)
        require("the limit", limit, 0, _MAX_HITS)
        limit = limit or _MAX_HITS
        filters = _Filters(collection, path, since, until, where, media)
        thresholds = _Thresholds(min_confidence, precision, min_seconds)
        with self._searching(query, like, at_s, box, filters, thresholds) as (connection, prepared):
            return answer(connection, prepared, limit, after)

    def count_hits(
        self,
        query: str = "",
        *,
        like: PictureLike | int | None = None,
        at_s: float = 0,
        box: Box | None = None,
        collection: str | None = None,
        path: PathLike | None = None,
        since: Date | None = None,
        until: Date | None = None,
        where: Where | None = None,
        media: str | None = None,
        min_confidence: float | None = None,
        precision: float | None = None,
        min_seconds: float | None = None,
        up_to: int = 1000,
    ) -> HitCount:
        """Count the hits that `search` would give, stopping at `up_to`, or with 0, counting all.

        Counting also stops once ten times as many frames, and over 10,000, have matched in videos.
        """
        require("the most hits to count", int(up_to), 0, _MAX_HITS)
        filters = _Filters(collection, path, since, until, where, media)
        thresholds = _Thresholds(min_confidence, precision, min_seconds)
        with self._searching(query, like, at_s, box, filters, thresholds) as (connection, prepared):
            return count_hits(connection, prepared, int(up_to) or _MAX_HITS)

    @contextmanager
    def _searching(
        self,
        query: str,
        like: PictureLike | int | None,
        at_s: float,
        box: Box | None,
        filters: _Filters,
        thresholds: _Thresholds,
    ) -> Iterator[tuple[Connection, Query]]:
        """Check a search's arguments, and yield its query with the snapshot in which that was resolved."""
        min_confidence, precision, min_seconds = thresholds
        like = int(like) if isinstance(like, Real) else like  # pandas gives a `frame_id` as a NumPy number.
        default = None if precision is None else 0
        threshold = default if min_confidence is None else probability(min_confidence)
        left_out, example, tracks = 0, None, track_filter(min_seconds)
        if box is not None and (like is None or len(box) != 4):
            raise SightdbError(
                "a box is four numbers, X0,Y0,X1,Y1, in the pixels of an example given with --like"
            )
        if like is not None:
            weakest = SHOWN_CONFIDENCE if threshold is None else threshold
            left_out, example = describe_example(self._database, like, at_s, box, weakest, embed_example)
        with self._database.read_snapshot() as connection:
            force_index_scans(connection)
            files = filters.checked(connection, tracks)
            if tracks:
                warn_if_waiting(connection, files.condition)
            embeddings = Embeddings(self.home, connection, embed_texts)
            prepared = prepare(connection, query, example, files, threshold, embeddings)
            prepared = prepared._replace(left_out=left_out).within_tracks(tracks)
            if precision is not None:
                prepared = query_at_precision(self._database, prepared, probability(precision, "precision"))
            _warn_below_floor(connection, prepared)
            yield connection, prepared

    def export(
        self,
        target: PathLike | BinaryIO,
        *,
        form: str | None = None,
        query: str | None = None,
        classes: str | Sequence[str] | None = None,
        collection: str | None = None,
        path: PathLike | None = None,
        since: Date | None = None,
        until: Date | None = None,
        where: Where | None = None,
        media: str | None = None,
        min_confidence: float = SHOWN_CONFIDENCE,
        min_seconds: float | None = None,
        tracks: Sequence[int] | None = None,
        complete: bool = False,
        link: bool = False,
        short_names: bool = False,
        replace: bool = False,
        progress: Progress = no_progress,
    ) -> int:
        """Write a file or a folder, and count its detections, or its files, clips or changed sidecars.

        A file's `form` is `coco`, `csv` or `parquet`, by default as its name ends. A folder's is `yolo`,
        `files`, `clips`, `tracks`, `xmp`, or `coco` if the folder exists or its name ends in a slash.
        `query` picks frames, and `classes` which of their objects are written. Files are narrowed as they
        are for `search`. `complete` keeps every label of an object in a dataset, and in a COCO file also
        absolute paths and unused classes. `link` makes symbolic links in place of copies. `short_names`
        names a sidecar `a.xmp`, and not `a.jpg.xmp`. `min_seconds` keeps to objects whose tracks last that
        long, and `tracks` to the tracks with those ids.

        An earlier export at `target` is replaced, unless it has been edited. Any other file is refused,
        unless `replace` is set. Sidecars are always merged. If a source cannot be read, the rest of a folder
        is written before the error is raised.
        """
        from sightdb.indexer.formats import exports

        names, threshold = class_filter(classes), probability(min_confidence)
        wanted = track_filter(min_seconds, tracks)
        output = exports.opened(target, form, exports.FolderOptions(replace, link, short_names, progress))
        with output as write, self._database.read_snapshot() as connection:
            files = _Filters(collection, path, since, until, where, media).checked(connection, wanted)
            if wanted or form in ("tracks", "xmp"):
                warn_if_waiting(connection, files.condition)
            embeddings = Embeddings(self.home, connection, embed_texts)
            frames = None if query is None else prepare(connection, query, None, files, threshold, embeddings)
            frames = frames and frames.within_tracks(track_filter(min_seconds))
            require_tracks(connection, tracks or [])
            ids = None if names is None else catalog.class_ids(connection, names)
            for notice in floor_warnings(connection, ids or [], threshold):
                log.warning("%s", notice)
            if frames:
                _warn_below_floor(connection, frames)
                for phrase in frames.phrases:
                    log.info("Taking %r as free text; a lower --min-confidence takes more frames.", phrase)
                frames = frames.rescored(connection, files.frames)
            return write(connection, exports.Selection(files, frames, ids, threshold, complete, wanted))

    def sql(self, statement: str, parameters: Sequence[Any] | Mapping[str, Any] | None = None) -> Rows:
        """Run one read-only query on the documented views.

        `parameters` is a list of values for `%s`, or a dictionary for `%(name)s`. With them, write `%%` for
        a percent sign.
        """
        return run_query(self._database, statement, parameters)

    def psql(self, arguments: Sequence[str] = ()) -> int:
        """Run the embedded Postgres's own psql, with an account that only reads. Returns its exit status."""
        from sightdb.store.postgres.reader_access import ReaderAccess

        access = ReaderAccess(self._database)
        env = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        env |= {"PGHOST": access.socket_folder(), "PGUSER": "reader", "PGDATABASE": "sightdb"}
        return subprocess.call([binaries() / "psql", *arguments], env=env | {"PGPASSWORD": access.password})

    def listen(self, port: int = 5433, ready: Callable[[str], None] = print) -> None:
        """Offer the read-only account on a loopback port until interrupted. `ready` is given its URL."""
        from sightdb.store.postgres.reader_access import ReaderAccess

        ReaderAccess(self._database).serve(port, ready)

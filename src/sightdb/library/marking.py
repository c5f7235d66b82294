"""The methods of `Library` that mark boxes and tracks right or wrong, list those marks, and undo them."""

from collections.abc import Sequence

import numpy as np

from sightdb.detect.settings import require
from sightdb.errors import SightdbError
from sightdb.indexer.sweep import snapshots
from sightdb.library.base import LibraryBase
from sightdb.result_lists import Results
from sightdb.results import Box, ClassMark, Hits, Markable
from sightdb.store.catalog import classes as catalog
from sightdb.store.postgres.expressions import force_index_scans
from sightdb.store.results import mark_actions, mark_listing, marks
from sightdb.store.search.markables import markables

_PICTURE_PX, _PICTURE_MARGIN = 240, 0.1
"""A mark's picture: the most that its box's longer side takes, and the share of that to add around it."""


class Marking(LibraryBase):
    """Stores, lists and takes back users' marks."""

    def mark(self, frame_id: int, name: str, box: Box, *, right: bool) -> int:
        """Say that a box is, or is not, an object of a class, and return the mark's id.

        A detection that is marked wrong leaves every search, whatever sweeps follow.
        """
        with self._database.transaction() as connection:
            (class_id,) = catalog.class_ids(connection, [name])
            mark_id = marks.add(connection, int(frame_id), class_id, box, bool(right))
        snapshots.complete(self._database, mark_id)
        return mark_id

    def unmark(self, mark_id: int, *, name: str | None = None) -> None:
        """Delete a mark, which brings back any detection that it hid. With `name`, only one of that class."""
        with self._database.transaction() as connection:
            if name is not None and not mark_listing.is_of(connection, int(mark_id), name):
                raise SightdbError(f"{name!r} has no mark {mark_id}")
            marks.remove(connection, int(mark_id))

    def markables(self, hits: Hits) -> list[list[Markable]]:
        """Return the objects behind each hit of a page from `search`, most confident first.

        They are the boxes of the classes that the query asks for, and in a video their tracks from `start_s`
        to `end_s`. Phrases and examples' embeddings have none.
        """
        with self._database.read_snapshot() as connection:
            force_index_scans(connection)
            return markables(connection, hits)

    def set_marks(self, objects: Sequence[Markable], right: bool | None, *, action: str) -> None:
        """Mark objects right or wrong, all or none of them. None removes their marks.

        One with a `track_id` stands for its whole track. `action` is a name that no other call has had, such
        as a UUID, for `undo_marks`. A call that repeats a name changes nothing.
        """
        with self._database.transaction() as connection:
            mark_ids = mark_actions.perform(connection, action, objects, right)
        for mark_id in mark_ids:
            snapshots.complete(self._database, mark_id)

    def undo_marks(self, action: str) -> bool:
        """Give an action's objects the marks that they had before it. The latest 1,000 actions are kept.

        Return False if it is not known. It then does nothing if it arrives later.
        """
        with self._database.transaction() as connection:
            return mark_actions.undo(connection, action)

    def marks_on(self, objects: Sequence[Markable]) -> list[bool | None]:
        """Return whether each object is marked right or wrong now, or None if it is neither."""
        with self._database.read_snapshot() as connection:
            force_index_scans(connection)
            return mark_listing.verdicts(connection, objects)

    def marks(self, name: str, *, limit: int = 100, after: int | None = None) -> Results[ClassMark]:
        """Return a class's marks, latest first. `after` is the last `mark_id` of the page before."""
        require("the limit", limit, 1, 2**31)
        with self._database.read_snapshot() as connection:
            force_index_scans(connection)
            (class_id,) = catalog.class_ids(connection, [name])
            return mark_listing.of_class(connection, class_id, int(limit), after and int(after))

    def mark_picture(self, mark_id: int) -> bytes:
        """Return a small JPEG of a mark's box. It comes from the store, so the file may be away."""
        from sightdb.indexer.media.pictures import as_crop, from_jpeg

        snapshots.complete(self._database, int(mark_id))
        with self._database.transaction() as connection:
            crop = mark_listing.crop_of(connection, int(mark_id))
        if crop is None:
            raise SightdbError(f"no picture was kept of mark {mark_id}")
        box = np.array(crop.box)
        side = (box[2:] - box[:2]).max()
        return as_crop(from_jpeg(crop.jpeg), box, _PICTURE_MARGIN * side + 1, _PICTURE_PX / side).jpeg

"""The methods of `Library` for viewing what is stored of a frame."""

from sightdb.library.arguments import probability
from sightdb.library.originals import Originals
from sightdb.results import SHOWN_CONFIDENCE, FrameInfo
from sightdb.store.postgres.expressions import force_index_scans
from sightdb.store.results import frames


class Review(Originals):
    """Shows frames."""

    def frame(self, frame_id: int, *, min_confidence: float = SHOWN_CONFIDENCE) -> FrameInfo:
        """Return a frame's detections and marks, and its video's timeline."""
        with self._database.read_snapshot() as connection:
            force_index_scans(connection)
            return frames.describe(connection, int(frame_id), probability(min_confidence))

"""What is found in pictures: detections, hits, tags and tracks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from sightdb.result_lists import Results, data_frame
from sightdb.text import as_text

if TYPE_CHECKING:
    import pandas


Box = tuple[float, float, float, float]
"""(x0, y0, x1, y1) in pixels of the upright original, from 0, with exclusive right and bottom edges."""


SHOWN_CONFIDENCE = 0.3
"""What `search` and `detect` show by default."""


@dataclass(frozen=True)
class Detection:
    """One object in a picture. `score` is the model's raw output, and `confidence` estimates precision."""

    path: str
    class_name: str
    score: float
    confidence: float
    box: Box


@dataclass(frozen=True)
class Hit:
    """A photo that matches, or the best frame of a video's matching time from `start_s` to `end_s`."""

    path: str
    time_s: float | None
    score: float
    detections: Results[Detection]
    """The detections that the query asks for."""
    start_s: float | None
    end_s: float | None
    frame_id: int
    size: tuple[int, int]
    """(width, height)"""

    def _repr_html_(self) -> str | None:
        return Hits([self])._repr_html_()


class Hits(Results[Hit]):
    """A page of hits, best first."""

    next: str | None = None
    """The token to pass as `after` for the next page, or None on the last page."""
    sql: str = ""
    """A SQL statement that selects every matching frame. It is empty if embeddings were compared."""
    objects_sql: str = ""
    """For `Library.markables`: it selects the class and rank of what the query asks for in the frame `r`."""
    phrases: tuple[str, ...] = ()
    """The parts of the query that name no class, and were searched for as free text."""
    by_appearance: bool = False
    """Whether an example was compared by its embedding, and not by its objects."""
    is_partial: bool = False
    """Whether embeddings were compared, and some files have none."""
    to_html: ClassVar[Callable[[Hits], str] | None] = None
    """Draws hits. `sightdb.library` supplies it, since the layers that import this module may not draw."""

    def to_rows(self) -> Rows:
        """Return a row for each hit, with its number of detections."""
        rows: list[tuple[Any, ...]] = [
            (as_text(hit.path), hit.time_s, hit.score, len(hit.detections), hit.start_s, hit.end_s)
            for hit in self
        ]
        return Rows(["path", "time_s", "score", "detections", "start_s", "end_s"], rows)

    def to_pandas(self) -> pandas.DataFrame:
        """Return a row for each detection, and one for a hit that has none. `score` is the hit's."""
        hit_columns = ["frame_id", "path", "time_s", "start_s", "end_s", "score"]
        rows = list[tuple[Any, ...]]()
        for hit in self:
            shared = [getattr(hit, name) for name in hit_columns]
            objects: list[Any] = [(item.class_name, item.confidence, *item.box) for item in hit.detections]
            rows += [(*shared, *values) for values in objects or [(None,) * 6]]
        return data_frame([*hit_columns, "class", "confidence", "x0", "y0", "x1", "y1"], rows)

    def _repr_html_(self) -> str | None:
        """Notebooks call this to show the hits."""
        return Hits.to_html(self) if Hits.to_html else None


@dataclass(frozen=True)
class Tag:
    """A label that is fit to publish for a file. `class_name` is one of the synonyms that go by `name`."""

    path: str
    name: str
    class_name: str
    mid: str | None
    confidence: float
    seconds: float | None
    """How long a video shows it."""
    role: str
    """`kind`, `finer`, `scene`, or `general` where no kind is known."""


@dataclass(frozen=True)
class Track:
    """An object that is followed through a shot of a video. `frame_id`, `time_s` and `box` are its best."""

    track_id: int
    path: str
    class_name: str
    start_s: float
    end_s: float
    seconds: float
    confidence: float
    frames: int
    """How many frames it was found in."""
    frame_id: int
    time_s: float
    box: Box


@dataclass(frozen=True)
class Rows:
    """The answer to a SQL query."""

    columns: list[str]
    rows: list[tuple[Any, ...]]

    def to_pandas(self) -> pandas.DataFrame:
        """Return the rows as a DataFrame."""
        return data_frame(self.columns, self.rows)

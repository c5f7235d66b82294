"""The tables of what is found in frames: detections, tracks, and the neural engine's embeddings."""

from sqlalchemy import (
    REAL,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    SmallInteger,
    Table,
    UniqueConstraint,
    Uuid,
    func,
)

from sightdb.store.postgres.schema.columns import metadata, owned_by, required, serial_key

# `rank` counts a class's objects in a frame from 1, best first. So `postings` is the inverted index: for
# each class and n, the frames that have n objects of it, in order of the n-th one's confidence.
# It has no foreign keys, which would be checked row by row. Its writers lock the contents and the versions,
# and triggers on `frame` and `model_version` delete its rows with theirs.
detection = Table(
    "detection",
    metadata,
    required("frame_id", BigInteger, primary_key=True),
    required("class_id", Integer, primary_key=True),
    required("rank", SmallInteger, primary_key=True),
    required("version", Integer),
    *(required(name, REAL) for name in ("score", "confidence", "x0", "y0", "x1", "y1")),
    Index("postings", "class_id", "rank", "confidence", "frame_id"),
    CheckConstraint("confidence BETWEEN 0 AND 1", "confidence_is_a_chance"),
    CheckConstraint("0 <= x0 AND x0 < x1 AND 0 <= y0 AND y0 < y1", "box_has_area"),
)

# What tracking needs of a video's frame: `results/tracks/frames.py` says more. Older frames have no row.
video_frame = Table(
    "video_frame",
    metadata,
    owned_by("frame", primary_key=True),
    required("starts_shot", Boolean),
    *(required(name, REAL) for name in ("shift_x", "shift_y")),
    required("thumbnail", LargeBinary),
)

# An object that is followed through a video. The columns from `frame_id`, its best frame, sum up those of its
# detections that are not marked wrong, and are null if there are none.
track = Table(
    "track",
    metadata,
    serial_key(BigInteger),
    owned_by("content"),
    owned_by("class"),
    Column("frame_id", ForeignKey("frame.id", ondelete="CASCADE"), index=True),
    *(Column(name, REAL) for name in ("x0", "y0", "x1", "y1", "confidence")),
    *(Column(name, Double) for name in ("start_s", "end_s")),
    Column("frames", Integer),
    Index("tracks_by_video", "content_id", "class_id"),
    Index("tracks_by_class", "class_id", "confidence"),
    CheckConstraint("start_s <= end_s AND confidence BETWEEN 0 AND 1", "track_is_summed_up"),
)

# A track's detections, hidden or not. They are known by their boxes, since marks change their ranks.
track_box = Table(
    "track_box",
    metadata,
    required("frame_id", BigInteger, primary_key=True),
    required("class_id", Integer, primary_key=True),
    *(required(name, REAL, primary_key=True) for name in ("x0", "y0", "x1", "y1")),
    owned_by("track", index=True),
)

# As with `file_frame`, the id here is the `track_id` of the views. A row counts only while the file still has
# the track's frames.
file_track = Table(
    "file_track",
    metadata,
    serial_key(BigInteger),
    owned_by("file"),
    owned_by("track", index=True),
    UniqueConstraint("file_id", "track_id"),
)

# What the neural engine keeps of a frame, as of one working size. `detect/neural/windows.py` has the layout.
kept_windows = Table(
    "kept_windows",
    metadata,
    owned_by("frame", primary_key=True),
    owned_by("checkpoint", primary_key=True),
    required("max_pixels", Integer),
    required("windows", LargeBinary),
)

# The naming model's embeddings of a frame and its main objects. `detect/neural/views.py` has the layout.
frame_views = Table(
    "frame_views",
    metadata,
    owned_by("frame", primary_key=True),
    owned_by("checkpoint", primary_key=True),
    required("views", LargeBinary),
)

# Triggers give a block of frames a new token whenever its views change: see `bank/view_index.py`.
view_token = Table(
    "view_token",
    metadata,
    Column("token", Uuid, primary_key=True, server_default=func.gen_random_uuid()),
    *(required(name, Integer) for name in ("checkpoint_id", "block")),
)

# Each class's document frequency: the frames where it has the confidence that a search shows by default.
# `results/packed_postings.py` has the layout of their list.
class_tally = Table(
    "class_tally",
    metadata,
    owned_by("class", primary_key=True),
    required("frames", BigInteger),
    *(Column(name, LargeBinary) for name in ("packed_frames", "packed_confidences")),
)

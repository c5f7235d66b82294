"""The tables, with their invariants as constraints. Users read the views that the migrations make."""

from typing import Any

from sqlalchemy import (
    ARRAY,
    REAL,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Identity,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    UniqueConstraint,
    Uuid,
    func,
    text,
)
from sqlalchemy.dialects.postgresql import INT4MULTIRANGE, JSONB

SCHEMA = "sightdb_store"
REVISION = "12"
"""The newest migration, which is the format version of the database."""

metadata = MetaData(SCHEMA)


def _key(kind: type[Integer] = Integer) -> Column[int]:
    return Column("id", kind, Identity(), primary_key=True)


def _required(name: str, *details: Any, **options: Any) -> Column[Any]:
    return Column(name, *details, nullable=False, **options)


def _owned_by(table: str, **options: Any) -> Column[Any]:
    return _required(f"{table}_id", ForeignKey(f"{table}.id", ondelete="CASCADE"), **options)


def _timestamp(name: str) -> Column[Any]:
    return _required(name, DateTime(timezone=True), server_default=func.now())


def _run_state_columns() -> list[Any]:
    return [
        _timestamp("started_at"),
        _timestamp("seen_at"),
        Column("outcome", Text),
        Column("error", Text),
        CheckConstraint("outcome IN ('done', 'failed', 'interrupted')", "outcome_is_known"),
    ]


def _mid(name: str, **options: Any) -> Column[Any]:
    return _required(name, Text(collation="C"), **options)


# One row. A worker checks by it that it has reached the same store as its client.
identity = Table("identity", metadata, _required("id", Uuid, primary_key=True))

milestone = Table("milestone", metadata, _required("name", Text, primary_key=True))

# A class may name an entity that has not been loaded, and so may an entity, so MIDs are not foreign keys.
entity = Table(
    "entity",
    metadata,
    _mid("mid", primary_key=True),
    *(Column(name, Text) for name in ("name", "description", "notable_type")),
    _required("types", ARRAY(Text)),
)

entity_name = Table(
    "entity_name",
    metadata,
    _mid("mid", primary_key=True),
    _required("folded_name", Text(collation="C"), primary_key=True, index=True),
    _required("name", Text),
    Index("entity_words", text("to_tsvector('simple'::regconfig, folded_name)"), postgresql_using="gin"),
)

entity_parent = Table(
    "entity_parent", metadata, _mid("mid", primary_key=True), _mid("parent", primary_key=True, index=True)
)

training_run = Table(
    "training_run",
    metadata,
    _key(),
    _required("recipe", JSONB),
    _required("dataset", Text),
    Column("split", Text),
    *(_required(name, Integer) for name in ("classes", "pictures", "objects")),
    *_run_state_columns(),
)

# A detector, with the fields of its naming model if it has one. `key` joins their digests.
checkpoint = Table(
    "checkpoint",
    metadata,
    _key(),
    _required("digest", Text),
    _required("name", Text),
    Column("revision", Text),
    _required("dimensions", Integer),
    Column("naming", JSONB(none_as_null=True)),
    _required("key", Text, unique=True),
)

class_ = Table(
    "class",
    metadata,
    _key(),
    _required("name", Text, unique=True),
    _required("folded_name", Text, unique=True),
    Column("mid", Text(collation="C"), index=True),
    CheckConstraint("name <> ''", "class_is_named"),
)

model_version = Table(
    "model_version",
    metadata,
    _key(),
    _owned_by("class"),
    _required("number", Integer),
    _required("active", Boolean),
    _required("source", Text),
    _timestamp("created_at"),
    _required("fingerprint", BigInteger),
    _required("calibration", Text),
    *(_required(name, REAL) for name in ("tail_score", "tail_scale", "log_odds", "slope", "prior")),
    Column("flag", Text),
    Column("recall", REAL),
    Column("training_run_id", ForeignKey("training_run.id"), index=True),
    Column("checkpoint_id", ForeignKey("checkpoint.id")),
    Column("refined_from", ForeignKey("model_version.id")),
    Column("lesson", LargeBinary),  # A digest of its training examples and recipe.
    _required("component_count", Integer),
    _required("part_count", Integer),
    # The engine alone knows what the arrays hold.
    _required("engine", Text),
    _required("arrays", ARRAY(LargeBinary)),
    # How deeply it is searched, and how much of that is stored: see `catalog/depth.py`.
    *(_required(name, REAL) for name in ("budget", "floor")),
    Column("false_alarms", REAL),
    # How it takes part in the view `tags`, if it does, and under which name if not its own.
    Column("tag_role", Text, server_default="kind"),
    Column("tag", Text),
    CheckConstraint("tag_role IN ('general', 'kind', 'finer', 'scene')", "tag_role_is_known"),
    UniqueConstraint("class_id", "number"),
    Index("refinements", "refined_from", postgresql_where=text("refined_from IS NOT NULL")),
    Index("one_active_version", "class_id", unique=True, postgresql_where=text("active")),
    Index("retired_versions", "id", postgresql_where=text("NOT active")),
    CheckConstraint("tail_scale > 0 AND slope > 0 AND prior > 0", "calibration_rises"),
    CheckConstraint("octet_length(engine) <= 8", "engine_has_a_short_name"),
    CheckConstraint("component_count > 0", "model_has_components"),
    CheckConstraint("budget > 0 AND floor >= 0 AND floor <= 0.3::real", "what_is_shown_is_stored"),
)

example = Table(
    "example",
    metadata,
    _owned_by("model_version", primary_key=True),
    _required("rank", Integer, primary_key=True),
    _required("jpeg", LargeBinary),
    _required("box", ARRAY(REAL)),
)

class_ap = Table(
    "class_ap",
    metadata,
    _owned_by("model_version", primary_key=True),
    *(_required(name, Text, primary_key=True) for name in ("dataset", "split")),
    _owned_by("settings", primary_key=True),
    _required("ap", Double),
    _required("ap_all_points", Double),
    _required("objects", Integer),
    _required("false_alarms", Double),
    Column("coco_ap", Double),
    *(_required(name, ARRAY(Double)) for name in ("precisions", "confidences")),
    _required("pictures", Integer),
    _required("level", Text),
    _timestamp("evaluated_at"),
    CheckConstraint("ap BETWEEN 0 AND 1 AND ap_all_points BETWEEN 0 AND 1", "ap_is_a_share"),
)

# The latest forest. It knows its classes by name, so it may be grown before them or after.
forest = Table("forest", metadata, _key(), _owned_by("training_run"), _required("fingerprint", Text))

forest_tree = Table(
    "forest_tree",
    metadata,
    _owned_by("forest", primary_key=True),
    _required("number", Integer, primary_key=True),
    *(_required(name, LargeBinary) for name in ("nodes", "runs", "votes")),
)

# Classes are the first nodes, and only they have a name and what follows it.
forest_node = Table(
    "forest_node",
    metadata,
    _owned_by("forest", primary_key=True),
    _required("node", Integer, primary_key=True),
    Column("parent", Integer),
    _required("linkage", Double),
    Column("name", Text),
    *(Column(name, Integer) for name in ("first_scale", "last_scale")),
    Column("level", Double),
    *(Column(name, ARRAY(Double)) for name in ("appearance", "location")),
)

settings = Table("settings", metadata, _key(), _required("choices", JSONB, unique=True))

collection = Table("collection", metadata, _key(), _required("name", Text, unique=True))

# The options of `index` that files remember. `results/plans.py` has the layout.
plan = Table(
    "plan", metadata, _key(), _required("digest", LargeBinary, unique=True), _required("choices", JSONB)
)

# The files and folders that users have asked for: in a manifest, or as a PATH, whose `manifest_id` is 0.
source = Table(
    "source",
    metadata,
    _required("raw_path", LargeBinary, primary_key=True),
    _required("manifest_id", Integer, primary_key=True, index=True),
    Column("excludes", ARRAY(LargeBinary)),
)
manifest = Table("manifest", metadata, _key(), _required("raw_path", LargeBinary, unique=True))

# A photo has no `chunk_starts`, and is chunk 0. `picture` is a digest of what it shows, without metadata. A
# content from revision 1 has none until it is marked, and then its `sha256` until its file has been read.
# A video is `untracked` while some of its classes' detections wait to be linked.
content = Table(
    "content",
    metadata,
    _key(BigInteger),
    _required("sha256", LargeBinary, unique=True),
    Column("chunk_starts", ARRAY(Double)),
    Column("picture", LargeBinary),
    Column("shortfall", Text),
    Column("plan_id", ForeignKey("plan.id")),
    _required("untracked", Boolean, server_default=text("false")),
    Index("untracked_videos", "id", postgresql_where=text("untracked")),
    Index("videos", "id", postgresql_where=text("chunk_starts IS NOT NULL")),
    Index("contents_by_picture", "picture", postgresql_where=text("picture IS NOT NULL")),
)

# A missing file is `dropped` if it may still be there, but no source holds it. One that `may_inherit` takes
# the labels of a file that it turns out to have been moved from. `plan_id` outlasts a failure to read it.
# `listed_at` is a manifest's date for it, and `recorded_at` its own. It is `undated` until those are read.
_TAKEN_AT = "COALESCE(listed_at, recorded_at)"
file = Table(
    "file",
    metadata,
    _key(BigInteger),
    _required("raw_path", LargeBinary, unique=True),
    _required("path", Text),
    _required("collection_id", ForeignKey("collection.id")),
    Column("content_id", ForeignKey("content.id"), index=True),
    Column("stamp", Text),
    Column("error", Text),
    _required("missing", Boolean, server_default=text("false")),
    _timestamp("indexed_at"),
    Column("metadata", JSONB),
    *(_required(name, Boolean, server_default=text("false")) for name in ("dropped", "may_inherit")),
    Column("plan_id", ForeignKey("plan.id")),
    *(Column(name, DateTime) for name in ("listed_at", "recorded_at")),
    _required("undated", Boolean, server_default=text("false")),
    Index("undated_files", "id", postgresql_where=text("undated")),
    Index("files_by_date", text(_TAKEN_AT), postgresql_where=text(f"{_TAKEN_AT} IS NOT NULL")),
    Index(
        "files_by_column", "metadata", postgresql_using="gin", postgresql_where=text("metadata IS NOT NULL")
    ),
    Index("arrivals", "id", postgresql_where=text("may_inherit")),
    Index("files_by_path", "path", postgresql_ops={"path": "text_pattern_ops"}),
    Index("files_by_collection", "collection_id", "raw_path"),
    Index("failures", "indexed_at", postgresql_where=text("error IS NOT NULL")),
    CheckConstraint("(content_id IS NULL) <> (error IS NULL)", "file_has_content_or_error"),
)

frame = Table(
    "frame",
    metadata,
    _key(BigInteger),
    _owned_by("content"),
    _required("chunk", Integer),
    Column("time_s", Double),
    Column("end_s", Double),
    _required("width", Integer),
    _required("height", Integer),
    UniqueConstraint("content_id", "time_s", postgresql_nulls_not_distinct=True),
    CheckConstraint("width > 0 AND height > 0", "frame_has_area"),
)

# Copies of a file share their frames and detections. The id here is the `frame_id` of the views, so that
# joining two views on it does not multiply rows.
file_frame = Table(
    "file_frame",
    metadata,
    _key(BigInteger),
    _owned_by("file"),
    _owned_by("frame", index=True),
    UniqueConstraint("file_id", "frame_id"),
)

# `rank` counts a class's objects in a frame from 1, best first. So `postings` is the inverted index: for
# each class and n, the frames that have n objects of it, in order of the n-th one's confidence.
# It has no foreign keys, which would be checked row by row. Its writers lock the contents and the versions,
# and triggers on `frame` and `model_version` delete its rows with theirs.
detection = Table(
    "detection",
    metadata,
    _required("frame_id", BigInteger, primary_key=True),
    _required("class_id", Integer, primary_key=True),
    _required("rank", SmallInteger, primary_key=True),
    _required("version", Integer),
    *(_required(name, REAL) for name in ("score", "confidence", "x0", "y0", "x1", "y1")),
    Index("postings", "class_id", "rank", "confidence", "frame_id"),
    CheckConstraint("confidence BETWEEN 0 AND 1", "confidence_is_a_chance"),
    CheckConstraint("0 <= x0 AND x0 < x1 AND 0 <= y0 AND y0 < y1", "box_has_area"),
)


def _mark_columns() -> list[Column[Any]]:
    return [
        _required("picture", LargeBinary, index=True),
        Column("time_s", Double),
        _owned_by("class", index=True),
        _required("is_right", Boolean),
        *(_required(name, REAL) for name in ("x0", "y0", "x1", "y1")),
        _timestamp("marked_at"),
        Column("snapshot_id", ForeignKey("snapshot.id"), index=True),
        Column("crop", LargeBinary),
        Column("crop_box", ARRAY(REAL)),
        Column("leader_id", BigInteger),
        _required("is_track", Boolean, server_default=text("false")),
    ]


# A user's right or wrong label on a box. It belongs to a content's `picture`, so it outlasts sweeps and
# edits of metadata. `crop` is a JPEG of the box and its surroundings, and `crop_box` is the box in it.
# When a track is marked wrong, the marks on its other boxes follow that on its best one, and get no pixels.
mark = Table(
    "mark",
    metadata,
    _key(BigInteger),
    *_mark_columns(),
    CheckConstraint("0 <= x0 AND x0 < x1 AND 0 <= y0 AND y0 < y1", "box_has_area"),
)

# The latest calls of `set_marks`. One that has not arrived was undone first.
mark_action = Table(
    "mark_action",
    metadata,
    _key(BigInteger),
    _required("name", Text, unique=True),
    _required("has_arrived", Boolean),
)

# A copy of a mark that an action added or deleted, until it is undone: see `results/mark_actions.py`.
mark_change = Table(
    "mark_change",
    metadata,
    _owned_by("mark_action", primary_key=True),
    _required("was_added", Boolean),
    _required("mark_id", BigInteger, primary_key=True),
    *_mark_columns(),
)

# All examples of a run that trained a class from drawn boxes, so that it can be trained again with more.
drawn_box = Table(
    "drawn_box",
    metadata,
    _key(BigInteger),
    _owned_by("class", index=True),
    _owned_by("training_run"),
    _owned_by("snapshot", index=True),
    _required("box", ARRAY(REAL)),
)

# An attempt to refine a class, with the fields of `Refinement`.
refinement = Table(
    "refinement",
    metadata,
    _key(),
    _owned_by("class", index=True),
    *(_required(name, Integer) for name in ("right", "wrong", "held_out", "ap_objects", "compared_version")),
    *(Column(name, Double) for name in ("ap_before", "ap_after")),
    *(_required(name, Boolean) for name in ("accepted", "is_conclusive")),
    _timestamp("refined_at"),
    *(_required(name, ARRAY(Double)) for name in ("precisions_before", "precisions_after")),
)

# A marked frame as a small JPEG, with the size of the original.
snapshot = Table(
    "snapshot",
    metadata,
    _key(BigInteger),
    _required("digest", LargeBinary, unique=True),
    _required("jpeg", LargeBinary),
    *(_required(name, Integer) for name in ("width", "height")),
)

# Detections that are marked wrong wait here, in case the mark is taken back.
hidden_detection = Table(
    "hidden_detection",
    metadata,
    _owned_by("frame", index=True),
    _owned_by("class", index=True),
    _required("version", Integer),
    *(_required(name, REAL) for name in ("score", "confidence", "x0", "y0", "x1", "y1")),
)

# What tracking needs of a video's frame: `results/tracks/frames.py` says more. Older frames have no row.
video_frame = Table(
    "video_frame",
    metadata,
    _owned_by("frame", primary_key=True),
    _required("starts_shot", Boolean),
    *(_required(name, REAL) for name in ("shift_x", "shift_y")),
    _required("thumbnail", LargeBinary),
)

# An object that is followed through a video. The columns from `frame_id`, its best frame, sum up those of its
# detections that are not marked wrong, and are null if there are none.
track = Table(
    "track",
    metadata,
    _key(BigInteger),
    _owned_by("content"),
    _owned_by("class"),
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
    _required("frame_id", BigInteger, primary_key=True),
    _required("class_id", Integer, primary_key=True),
    *(_required(name, REAL, primary_key=True) for name in ("x0", "y0", "x1", "y1")),
    _owned_by("track", index=True),
)

# As with `file_frame`, the id here is the `track_id` of the views. A row counts only while the file still has
# the track's frames.
file_track = Table(
    "file_track",
    metadata,
    _key(BigInteger),
    _owned_by("file"),
    _owned_by("track", index=True),
    UniqueConstraint("file_id", "track_id"),
)

# What the neural engine keeps of a frame, as of one working size. `detect/neural/windows.py` has the layout.
kept_windows = Table(
    "kept_windows",
    metadata,
    _owned_by("frame", primary_key=True),
    _owned_by("checkpoint", primary_key=True),
    _required("max_pixels", Integer),
    _required("windows", LargeBinary),
)

# The naming model's embeddings of a frame and its main objects. `detect/neural/views.py` has the layout.
frame_views = Table(
    "frame_views",
    metadata,
    _owned_by("frame", primary_key=True),
    _owned_by("checkpoint", primary_key=True),
    _required("views", LargeBinary),
)

# Triggers give a block of frames a new token whenever its views change: see `bank/view_index.py`.
view_token = Table(
    "view_token",
    metadata,
    Column("token", Uuid, primary_key=True, server_default=func.gen_random_uuid()),
    *(_required(name, Integer) for name in ("checkpoint_id", "block")),
)

blocked_tag = Table("blocked_tag", metadata, _required("folded_name", Text, primary_key=True))

cap = Table("cap", metadata, _required("name", Text, primary_key=True), _required("bytes", BigInteger))

# Each class's document frequency: the frames where it has the confidence that a search shows by default.
# `results/packed_postings.py` has the layout of their list.
class_tally = Table(
    "class_tally",
    metadata,
    _owned_by("class", primary_key=True),
    _required("frames", BigInteger),
    *(Column(name, LargeBinary) for name in ("packed_frames", "packed_confidences")),
)

# Version ids are handed out in order, so a set of 100,000 is usually a single range.
model_set = Table(
    "model_set",
    metadata,
    _key(),
    _required("digest", LargeBinary, unique=True),
    _required("versions", INT4MULTIRANGE),
)

coverage = Table(
    "coverage",
    metadata,
    _owned_by("content", primary_key=True),
    _required("chunk", Integer, primary_key=True),
    _owned_by("settings", primary_key=True),
    _required("model_set_id", ForeignKey("model_set.id")),
    Column("sampling", Text),
    Index("coverage_by_settings", "settings_id", "model_set_id"),
)

sweep = Table(
    "sweep",
    metadata,
    _key(),
    _owned_by("settings"),
    _required("paths", ARRAY(Text)),
    *(
        _required(name, BigInteger)
        for name in ("pending", "files", "frames", "detections", "unchanged", "failed")
    ),
    *_run_state_columns(),
    _required("unreachable", BigInteger, server_default=text("0")),
    _required("done", Double, server_default=text("0")),
)

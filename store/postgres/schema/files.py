"""The tables of files: where they came from, their contents, and their frames."""

from sqlalchemy import (
    ARRAY,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
    text,
)
from sqlalchemy.dialects.postgresql import JSONB

from sightdb.store.postgres.schema.columns import metadata, owned_by, required, serial_key, timestamp

collection = Table("collection", metadata, serial_key(), required("name", Text, unique=True))

# The options of `index` that files remember. `results/plans.py` has the layout.
plan = Table(
    "plan", metadata, serial_key(), required("digest", LargeBinary, unique=True), required("choices", JSONB)
)

# The files and folders that users have asked for: in a manifest, or as a PATH, whose `manifest_id` is 0.
source = Table(
    "source",
    metadata,
    required("raw_path", LargeBinary, primary_key=True),
    required("manifest_id", Integer, primary_key=True, index=True),
    Column("excludes", ARRAY(LargeBinary)),
)
manifest = Table("manifest", metadata, serial_key(), required("raw_path", LargeBinary, unique=True))

# A photo has no `chunk_starts`, and is chunk 0. `picture` is a digest of what it shows, without metadata. A
# content from revision 1 has none until it is marked, and then its `sha256` until its file has been read.
# A video is `untracked` while some of its classes' detections wait to be linked.
content = Table(
    "content",
    metadata,
    serial_key(BigInteger),
    required("sha256", LargeBinary, unique=True),
    Column("chunk_starts", ARRAY(Double)),
    Column("picture", LargeBinary),
    Column("shortfall", Text),
    Column("plan_id", ForeignKey("plan.id")),
    required("untracked", Boolean, server_default=text("false")),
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
    serial_key(BigInteger),
    required("raw_path", LargeBinary, unique=True),
    required("path", Text),
    required("collection_id", ForeignKey("collection.id")),
    Column("content_id", ForeignKey("content.id"), index=True),
    Column("stamp", Text),
    Column("error", Text),
    required("missing", Boolean, server_default=text("false")),
    timestamp("indexed_at"),
    Column("metadata", JSONB),
    *(required(name, Boolean, server_default=text("false")) for name in ("dropped", "may_inherit")),
    Column("plan_id", ForeignKey("plan.id")),
    *(Column(name, DateTime) for name in ("listed_at", "recorded_at")),
    required("undated", Boolean, server_default=text("false")),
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
    serial_key(BigInteger),
    owned_by("content"),
    required("chunk", Integer),
    Column("time_s", Double),
    Column("end_s", Double),
    required("width", Integer),
    required("height", Integer),
    UniqueConstraint("content_id", "time_s", postgresql_nulls_not_distinct=True),
    CheckConstraint("width > 0 AND height > 0", "frame_has_area"),
)

# Copies of a file share their frames and detections. The id here is the `frame_id` of the views, so that
# joining two views on it does not multiply rows.
file_frame = Table(
    "file_frame",
    metadata,
    serial_key(BigInteger),
    owned_by("file"),
    owned_by("frame", index=True),
    UniqueConstraint("file_id", "frame_id"),
)

"""The tables of the store's own state, and of sweeps and what they have covered."""

from sqlalchemy import (
    ARRAY,
    BigInteger,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    Uuid,
    text,
)
from sqlalchemy.dialects.postgresql import INT4MULTIRANGE, JSONB

from sightdb.store.postgres.schema.columns import metadata, owned_by, required, run_state_columns, serial_key

# One row. A worker checks by it that it has reached the same store as its client.
identity = Table("identity", metadata, required("id", Uuid, primary_key=True))

milestone = Table("milestone", metadata, required("name", Text, primary_key=True))

settings = Table("settings", metadata, serial_key(), required("choices", JSONB, unique=True))

cap = Table("cap", metadata, required("name", Text, primary_key=True), required("bytes", BigInteger))

# Version ids are handed out in order, so a set of 100,000 is usually a single range.
model_set = Table(
    "model_set",
    metadata,
    serial_key(),
    required("digest", LargeBinary, unique=True),
    required("versions", INT4MULTIRANGE),
)

coverage = Table(
    "coverage",
    metadata,
    owned_by("content", primary_key=True),
    required("chunk", Integer, primary_key=True),
    owned_by("settings", primary_key=True),
    required("model_set_id", ForeignKey("model_set.id")),
    Column("sampling", Text),
    Index("coverage_by_settings", "settings_id", "model_set_id"),
)

sweep = Table(
    "sweep",
    metadata,
    serial_key(),
    owned_by("settings"),
    required("paths", ARRAY(Text)),
    *(
        required(name, BigInteger)
        for name in ("pending", "files", "frames", "detections", "unchanged", "failed")
    ),
    *run_state_columns(),
    required("unreachable", BigInteger, server_default=text("0")),
    required("done", Double, server_default=text("0")),
)

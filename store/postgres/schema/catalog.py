"""The tables of classes: their entities, model versions, training runs and evaluations."""

from sqlalchemy import (
    ARRAY,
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
    Table,
    Text,
    UniqueConstraint,
    text,
)
from sqlalchemy.dialects.postgresql import JSONB

from sightdb.store.postgres.schema.columns import (
    metadata,
    mid_column,
    owned_by,
    required,
    run_state_columns,
    serial_key,
    timestamp,
)

# A class may name an entity that has not been loaded, and so may an entity, so MIDs are not foreign keys.
entity = Table(
    "entity",
    metadata,
    mid_column("mid", primary_key=True),
    *(Column(name, Text) for name in ("name", "description", "notable_type")),
    required("types", ARRAY(Text)),
)

entity_name = Table(
    "entity_name",
    metadata,
    mid_column("mid", primary_key=True),
    required("folded_name", Text(collation="C"), primary_key=True, index=True),
    required("name", Text),
    Index("entity_words", text("to_tsvector('simple'::regconfig, folded_name)"), postgresql_using="gin"),
)

entity_parent = Table(
    "entity_parent",
    metadata,
    mid_column("mid", primary_key=True),
    mid_column("parent", primary_key=True, index=True),
)

training_run = Table(
    "training_run",
    metadata,
    serial_key(),
    required("recipe", JSONB),
    required("dataset", Text),
    Column("split", Text),
    *(required(name, Integer) for name in ("classes", "pictures", "objects")),
    *run_state_columns(),
)

# A detector, with the fields of its naming model if it has one. `key` joins their digests.
checkpoint = Table(
    "checkpoint",
    metadata,
    serial_key(),
    required("digest", Text),
    required("name", Text),
    Column("revision", Text),
    required("dimensions", Integer),
    Column("naming", JSONB(none_as_null=True)),
    required("key", Text, unique=True),
)

class_ = Table(
    "class",
    metadata,
    serial_key(),
    required("name", Text, unique=True),
    required("folded_name", Text, unique=True),
    Column("mid", Text(collation="C"), index=True),
    CheckConstraint("name <> ''", "class_is_named"),
)

model_version = Table(
    "model_version",
    metadata,
    serial_key(),
    owned_by("class"),
    required("number", Integer),
    required("active", Boolean),
    required("source", Text),
    timestamp("created_at"),
    required("fingerprint", BigInteger),
    required("calibration", Text),
    *(required(name, REAL) for name in ("tail_score", "tail_scale", "log_odds", "slope", "prior")),
    Column("flag", Text),
    Column("recall", REAL),
    Column("training_run_id", ForeignKey("training_run.id"), index=True),
    Column("checkpoint_id", ForeignKey("checkpoint.id")),
    Column("refined_from", ForeignKey("model_version.id")),
    Column("lesson", LargeBinary),  # A digest of its training examples and recipe.
    required("component_count", Integer),
    required("part_count", Integer),
    # The engine alone knows what the arrays hold.
    required("engine", Text),
    required("arrays", ARRAY(LargeBinary)),
    # How deeply it is searched, and how much of that is stored: see `catalog/depth.py`.
    *(required(name, REAL) for name in ("budget", "floor")),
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
    owned_by("model_version", primary_key=True),
    required("rank", Integer, primary_key=True),
    required("jpeg", LargeBinary),
    required("box", ARRAY(REAL)),
)

class_ap = Table(
    "class_ap",
    metadata,
    owned_by("model_version", primary_key=True),
    *(required(name, Text, primary_key=True) for name in ("dataset", "split")),
    owned_by("settings", primary_key=True),
    required("ap", Double),
    required("ap_all_points", Double),
    required("objects", Integer),
    required("false_alarms", Double),
    Column("coco_ap", Double),
    *(required(name, ARRAY(Double)) for name in ("precisions", "confidences")),
    required("pictures", Integer),
    required("level", Text),
    timestamp("evaluated_at"),
    CheckConstraint("ap BETWEEN 0 AND 1 AND ap_all_points BETWEEN 0 AND 1", "ap_is_a_share"),
)

# The latest forest. It knows its classes by name, so it may be grown before them or after.
forest = Table("forest", metadata, serial_key(), owned_by("training_run"), required("fingerprint", Text))

forest_tree = Table(
    "forest_tree",
    metadata,
    owned_by("forest", primary_key=True),
    required("number", Integer, primary_key=True),
    *(required(name, LargeBinary) for name in ("nodes", "runs", "votes")),
)

# Classes are the first nodes, and only they have a name and what follows it.
forest_node = Table(
    "forest_node",
    metadata,
    owned_by("forest", primary_key=True),
    required("node", Integer, primary_key=True),
    Column("parent", Integer),
    required("linkage", Double),
    Column("name", Text),
    *(Column(name, Integer) for name in ("first_scale", "last_scale")),
    Column("level", Double),
    *(Column(name, ARRAY(Double)) for name in ("appearance", "location")),
)

blocked_tag = Table("blocked_tag", metadata, required("folded_name", Text, primary_key=True))

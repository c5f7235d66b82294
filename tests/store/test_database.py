"""The schema, and users' SQL."""

import psycopg
import pytest
from alembic.config import Config
from alembic.script import ScriptDirectory
from sqlalchemy import text
from sqlalchemy.schema import CreateSchema

from sightdb import Library, SightdbError
from sightdb.store.postgres.schema import REVISION, SCHEMA, metadata

DESCRIBE = text("""
    SELECT concat_ws(' ', table_name, column_name, data_type, is_nullable, column_default, is_identity)
    FROM information_schema.columns WHERE table_schema = :schema AND table_name <> 'alembic_version'
    UNION ALL SELECT concat_ws(' ', conrelid::regclass, pg_get_constraintdef(oid))
    FROM pg_constraint WHERE connamespace = CAST(:schema AS regnamespace) AND conname NOT LIKE 'alembic%'
    UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname = :schema AND tablename <> 'alembic_version'
""")


def test_migrations_arrive_at_the_declared_schema(database):
    with database.transaction() as connection:
        migrated = set(connection.scalars(DESCRIBE, {"schema": SCHEMA}))
        connection.execute(text(f"DROP SCHEMA {SCHEMA} CASCADE"))
        connection.execute(CreateSchema(SCHEMA))
        metadata.create_all(connection)
        assert migrated == set(connection.scalars(DESCRIBE, {"schema": SCHEMA}))
    config = Config()
    config.set_main_option("script_location", "sightdb:migrations")
    assert ScriptDirectory.from_config(config).get_heads() == [REVISION]


@pytest.mark.parametrize(
    "view",
    [
        "detections frame_id path collection time_s class mid score confidence x0 y0 x1 y1",
        "frames frame_id path time_s end_s width height",
        "files path collection status error",
        "classes name mid engine",
        "class_ap class ap",
        "frame_classes frame_id class",
    ],
)
def test_views_begin_with_their_promised_columns(library, view):
    name, *columns = view.split()
    assert library.sql(f"table {name}").columns[: len(columns)] == columns


def test_a_newer_store_is_refused_untouched(database, database_url):
    with database.transaction() as connection:
        connection.execute(text(f"UPDATE {SCHEMA}.alembic_version SET version_num = '999'"))
    with pytest.raises(SightdbError, match="format 999, from a newer sightdb"):
        Library()
    with psycopg.connect(database_url) as connection:
        assert connection.execute(f"TABLE {SCHEMA}.alembic_version").fetchall() == [("999",)]


def test_detections_go_with_their_frame_or_their_class(shapes, database, photos):
    shapes.index(photos)
    rows = f"select class_id from {SCHEMA}.detection order by 1"
    assert shapes.sql(rows).rows == [(1,), (2,)]
    shapes.remove_classes("ring")
    assert shapes.sql(rows).rows == [(2,)]
    with database.session() as session:
        session.execute(f"DELETE FROM {SCHEMA}.file; DELETE FROM {SCHEMA}.content")
    assert shapes.sql(rows).rows == []


def test_sql_cannot_write(shapes):
    wipe = f"delete from {SCHEMA}.class"
    for statement in [
        wipe,
        "",
        "drop view classes",
        "set transaction read write",
        f"select 1; commit; {wipe}",
        f"with gone as ({wipe} returning 1) table gone",
        f"explain analyze {wipe}",
        f"/* /* */ select */ do $$ begin {wipe}; end $$",
        "select 1 into made",
        "select set_config('transaction_read_only', 'off', false)",
        f"select nextval('{SCHEMA}.class_id_seq')",
        "copy classes to '/dev/null'",
    ]:
        with pytest.raises(SightdbError, match=r"read-only|multiple commands|before any query"):
            shapes.sql(statement)
    assert len(shapes.classes()) == 2


def test_sql_takes_queries_as_people_write_them(shapes):
    assert shapes.sql("-- names\n/* of classes */ (SELECT name FROM classes WHERE name LIKE 'r%');").rows == [
        ("ring",)
    ]
    assert shapes.sql("select '%s :a ?', '{\"a\": 1}'::jsonb ? 'a'").rows == [("%s :a ?", True)]
    with pytest.raises(SightdbError, match=r"at character 8.*classes\.name"):
        shapes.sql("select nme from classes")
    with pytest.raises(SightdbError, match="The views: detections, tracks"):
        shapes.sql("select * from photos")


def test_a_bad_address_is_explained_without_its_password(tmp_path):
    for url in (f"postgresql://me:secret@/db?host={tmp_path}", "mysql://me:secret@localhost/db"):
        with pytest.raises(SightdbError, match="SIGHTDB_DATABASE_URL") as error:
            Library(tmp_path, url)
        assert "secret" not in str(error.value)

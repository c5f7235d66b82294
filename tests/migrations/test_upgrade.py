"""What the release stored opens whole. `released/make.py` made the fixtures, with the released code."""

import hashlib
import json
import os
import shutil
import subprocess
import time
import zipfile
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import Column, Integer, MetaData, create_engine

from sightdb import Library, Settings, SightdbError, SweepReport, migrations
from sightdb.indexer.engines.neural import checkpoints
from sightdb.indexer.formats.packs import read_pack
from sightdb.indexer.media.files import Media
from sightdb.indexer.sweep import tasks
from sightdb.migrations.__main__ import drafted_sql
from sightdb.migrations.versions import r1_first_schema
from sightdb.store.admin.backup import load_tables
from sightdb.store.postgres import schema
from sightdb.store.postgres.expressions import raw
from tests import made

RELEASED = Path(__file__).with_name("released")
VIEWS = json.loads((RELEASED / "views.json").read_text())
PART_MODELS = ["ring", "cross"]


@pytest.fixture(autouse=True)
def without_the_naming_model(monkeypatch):
    """Sweeps then leave the released neural class as it is. The engine's own tests renew it."""

    def refuse(name):
        raise SightdbError(f"cannot download {name}")

    monkeypatch.setattr(checkpoints, "identify_naming", refuse)


@pytest.fixture
def released(blank_database_url, tmp_path, monkeypatch):
    """A connection to a store at revision 1, which the next `Library()` opens."""
    monkeypatch.setenv("SIGHTDB_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("SIGHTDB_DATABASE_URL", blank_database_url)
    engine = create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(blank_database_url))
    with engine.begin() as connection, zipfile.ZipFile(RELEASED / "backup.zip") as archive:
        migrations.upgrade(connection, "1")
        load_tables(raw(connection), archive, print)
    engine.dispose()
    with psycopg.connect(
        blank_database_url, autocommit=True, options="-c search_path=sightdb_store"
    ) as connection:
        yield connection


@pytest.fixture
def media(released, tmp_path):
    """The released store's files, in a folder of this test."""
    folder = shutil.copytree(RELEASED / "media", tmp_path / "media")
    moved = "replace(path, '/tmp/released/media', %(folder)s)"
    released.execute(
        f"UPDATE file SET path = {moved}, raw_path = convert_to({moved}, 'UTF8')", {"folder": str(folder)}
    )
    return folder


def assert_whole(library):
    """Every view shows what it did, in the columns that it had."""
    for view, rows in VIEWS.items():
        assert rows, f"the fixture has no {view}"
        expected = f"select jsonb_populate_recordset(null::{view}, $json${json.dumps(rows)}$json$) as r"
        columns = ", ".join(f'"{name}"' for name in rows[0])
        then = library.sql(f"select ({columns})::text from (select (r).* from ({expected}) e) v order by 1")
        assert library.sql(f"select ({columns})::text from {view} order by 1").rows == then.rows, view
    assert library.sql("select count(*) from sightdb_store.kept_windows").rows == [
        (6,)
    ]  # A missing file has one.
    assert library.sql("select count(*) from sightdb_store.hidden_detection").rows == [(1,)]
    assert library.check() == []


def test_revision_1_is_as_it_was_released():
    digest = hashlib.sha256(Path(r1_first_schema.__file__).read_bytes()).hexdigest()
    assert digest == "70fefc972df6eca39ac4ba8a01e42f4467620fa5516c3f5619b83945c5409d53"


def test_a_released_store_opens_whole_and_shows_progress(released, caplog):
    with caplog.at_level("INFO"), Library() as library:
        assert_whole(library)
    assert "Upgrading the store from revision 1, step 1 of" in caplog.text


def test_a_released_backup_opens_whole(library):
    library.restore(RELEASED / "backup.zip")
    assert_whole(library)


def test_a_released_pack_opens_whole(library, tmp_path):
    classes = library.import_classes(RELEASED / "classes.pack")
    assert [(info.name, info.engine, info.mid, info.budget) for info in classes] == [
        ("circle", "neural", None, 5),
        ("cross", "dpm", None, 5),
        ("ring", "dpm", "/m/02", 5),
    ]
    library.export_classes(tmp_path / "again.pack", examples=True)
    for old, new in zip(
        read_pack(RELEASED / "classes.pack"), read_pack(tmp_path / "again.pack"), strict=True
    ):
        assert (old.examples, old.evaluations, old.checkpoint) == (
            new.examples,
            new.evaluations,
            new.checkpoint,
        )
        assert [a.tobytes() for a in (*old.model, old.calibration)] == [
            a.tobytes() for a in (*new.model, new.calibration)
        ]


def test_a_released_video_keeps_the_old_default_sampling_until_asked(released, media):
    released.execute("UPDATE coverage SET sampling = '--frames shots --longest-gap 5' WHERE sampling <> ''")
    clip = media / "clip.mp4"
    with Library() as library:
        assert library.index(clip).frames == 0
        assert library.index(clip, sampling={"frames": "motion"}).frames == 2
        assert library.sql("select settings from files where path = %s", [str(clip)]).rows == [(None,)]


def test_a_released_video_gets_tracks_at_its_next_sweep_without_being_read(released, media, monkeypatch):
    clip = media / "clip.mp4"
    released.execute("UPDATE file SET stamp = %s WHERE path = %s", [Media(str(clip)).stamp(), str(clip)])
    monkeypatch.setattr(tasks, "Isolated", None)
    with Library() as library:
        assert (library.tracks(), library.index(clip)) == ([], SweepReport(unchanged=1))
        found = [(track.class_name, track.start_s, track.end_s) for track in library.tracks()]
        assert found == [("ring", 0, 0.6), ("cross", 0.6, 1.04)]


def test_released_files_keep_their_settings_and_nothing_is_scored_again(media):
    rows = "select path, time_s, class, score from detections order by 1, 2, 3, 4"
    with Library() as library:
        before = library.sql(rows).rows
        assert library.index(media) == SweepReport(files=4, failed=1)
        assert library.sql(rows).rows == before
        remembered = dict(library.sql("select path, settings from files where settings is not null").rows)
        assert remembered[str(media / "clip.mp4")]["sampling"] == {"frames": 0.4}
        assert remembered[str(media / "listed" / "titled.png")]["options"] == {"max_pixels": 20_000}
        found = library.detect(media / "ring.jpg", classes=PART_MODELS, settings=Settings("hough"))
        assert found[0].class_name == "ring"


def test_released_marks_outlast_an_edit_of_metadata_and_a_lost_file(media):
    with Library() as library:
        library.remove_classes("circle")
        whole = (media / "ring.jpg").read_bytes()
        (media / "ring.jpg").write_bytes(whole[:2] + b"\xff\xfe\x00\x06note" + whole[2:])
        (media / "clip.mp4").unlink()
        library.index(media)
        assert library.search("ring", path=media / "ring.jpg") == []
        assert library.refine("cross").right == 1


def test_classes_that_a_large_store_made_shallow_are_deepened_by_the_next_sweep(released, media, caplog):
    rows = "select path, time_s, class, score from detections where class <> 'circle' order by 1, 2, 3, 4"
    whole = released.execute(rows.replace("detections", "public.detections")).fetchall()
    released.execute("UPDATE sweep SET false_alarms = 1e-9 WHERE false_alarms IS NOT NULL")
    released.execute("DELETE FROM detection USING class c WHERE c.id = class_id AND c.name = 'cross'")
    released.execute("DELETE FROM class_tally")
    with Library() as library:
        library.check()
        assert library.sql(rows).rows != whole
        library.search("cross")
        assert "of 'cross'. To go deeper for good, run: sightdb index" in caplog.text
        assert library.index(media).frames == len(VIEWS["frames"])
        caplog.clear()
        library.search("cross")
        assert not caplog.text
        deepened = library.sql(rows).rows
        library.index(media, classes=PART_MODELS, reread=True)
        assert library.sql(rows).rows == deepened


def test_a_path_that_looked_like_an_escape_is_spelled_anew(released):
    released.execute("UPDATE file SET raw_path = %s, path = %s WHERE missing", [rb"/a\xe9", r"/a\xe9"])
    released.execute("UPDATE file SET raw_path = %s, path = %s WHERE error <> ''", [b"/a\xe9", r"/a\xe9"])
    with Library() as library:
        paths = library.sql("select path from files where path like '/a%' order by 1").rows
    assert sorted(paths) == [(r"/a\x5cxe9",), (r"/a\xe9",)]


def test_an_upgrade_that_is_killed_changes_nothing(released, blank_database_url):
    waiting = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
    with psycopg.connect(blank_database_url) as reader:
        reader.execute("TABLE sightdb_store.mark")  # One of the last steps waits for this transaction.
        with subprocess.Popen([made.PROGRAM, "status"], stderr=subprocess.PIPE, env=os.environ) as upgrade:
            while not released.execute(waiting).rowcount:
                assert upgrade.poll() is None
                time.sleep(0.02)
            upgrade.kill()
            assert b"step 2 of" in upgrade.stderr.read()
    assert released.execute("SELECT version_num, to_regclass('plan') FROM alembic_version").fetchall() == [
        ("1", None)
    ]
    with Library() as library:
        assert_whole(library)


def test_a_new_migration_is_drafted_from_the_declared_schema(database, monkeypatch):
    changed = MetaData(schema.SCHEMA)
    for table in schema.metadata.sorted_tables:
        table.to_metadata(changed)
    with database.transaction() as connection:
        assert drafted_sql(connection) == ""
        changed.tables[f"{schema.SCHEMA}.frame"].append_column(Column("track", Integer))
        monkeypatch.setattr(schema, "metadata", changed)
        assert drafted_sql(connection) == "ALTER TABLE frame ADD COLUMN track INTEGER;"

"""`status`, `check`, `prune`, `backup` and `restore`."""

import json
import zipfile

import pytest
from sqlalchemy import text

from sightdb import Library, NewClass, Pruned, SightdbError, SweepReport
from sightdb.detect.dpm.model import Models
from sightdb.store.bank import loading as bank
from sightdb.store.bank import segments
from sightdb.store.bank.environment import environment
from sightdb.store.postgres.schema import identity, metadata
from tests import made
from tests.cli.test_cli import invoke
from tests.store.test_bank import snapshot


def everything(library):
    tables = (table for table in metadata.sorted_tables if table is not identity)
    return {table.name: library.sql(f"select t::text from {table} t order by 1").rows for table in tables}


def problems(library):
    return [(finding.problem.partition(" (")[0], finding.repaired) for finding in library.check()]


def test_status_shows_sweeps_as_they_run_and_end(shapes, photos):
    (photos / "bad.jpg").write_text("text")
    outcomes = set()
    shapes.index(photos, progress=lambda *_: outcomes.add(shapes.status().latest_sweeps[0].outcome))
    (sweep,) = shapes.status().latest_sweeps
    assert outcomes == {"running"}
    assert sweep.outcome == "done"
    assert sweep.pending == 3
    assert sweep.files == 2
    assert sweep.failed == 1
    assert all(words in invoke("status").stdout for words in ("2 frames", "done", "bad.jpg  not a picture"))


def test_only_prune_deletes_and_it_spares_what_is_in_use(shapes, photos):
    (photos / "copy.png").write_bytes((photos / "ring.png").read_bytes())
    made.scene("ring", seed=1).save(photos / "edited.png")
    shapes.index(photos)
    for name in ("copy.png", "cross.png"):
        (photos / name).unlink()
    made.scene("nothing").save(photos / "edited.png")
    shapes.index(photos)
    assert "Delete 2 missing files, 2 frames and 2 detections?" in invoke("prune", input="n\n").stderr
    assert shapes.prune() == Pruned(2, 2, 2)
    assert shapes.prune(dry_run=True) == Pruned(0, 0, 0)
    assert len(shapes.search("ring")) == 1
    assert shapes.index(photos) == SweepReport(unchanged=2)
    assert shapes.check() == []


def test_check_rebuilds_a_segment_with_a_flipped_byte_beside_a_reader(shapes, database, photos):
    found, held = shapes.detect(photos / "ring.png"), snapshot(database)
    weights = held.proposers[0].models.part_weights.tobytes()
    path = bank.folder_of(database) / "data.mdb"
    assert shapes.check() == []
    with path.open("r+b") as file:
        file.seek(file.read().index(weights))
        file.write(bytes([weights[0] ^ 1]))
    assert problems(shapes) == [("damaged segments of the filter bank: 1", True)]
    assert held.proposers[0].models.part_weights.tobytes()[1:] == weights[1:]
    assert snapshot(database).proposers[0].models.part_weights.tobytes() == weights
    assert (shapes.check(), shapes.detect(photos / "ring.png")) == ([], found)


def test_check_compares_weights_with_postgres(shapes, database):
    snapshot(database)
    with environment(bank.folder_of(database)).write() as writer:
        segment = writer.keys()[0].partition("/")[0]
        writer.put(segment, {"root_weights": segments.models_of(writer, segment, Models).root_weights[::-1]})
    assert problems(shapes) == [("damaged segments of the filter bank: 1", True)]


@pytest.mark.parametrize(
    "damage", [lambda whole: b"junk" * 9999, lambda whole: whole[:20_000]], ids=["junk", "cut"]
)
def test_check_replaces_a_bank_that_cannot_be_read(shapes, database, photos, damage):
    found = shapes.detect(photos / "ring.png")
    path = bank.folder_of(database) / "data.mdb"
    path.write_bytes(damage(path.read_bytes()))
    assert problems(shapes) == [("the filter bank could not be read", True)]
    assert (shapes.check(), shapes.detect(photos / "ring.png")) == ([], found)


def test_check_mends_derived_rows_and_owns_up_to_the_rest(shapes, database, photos):
    shapes.index(photos)
    with database.transaction() as connection:
        connection.execute(
            text("DELETE FROM sightdb_store.file_frame; DELETE FROM sightdb_store.class_tally")
        )
    assert problems(shapes) == [
        ("files tied to the wrong frames: 2", True),
        ("classes with a wrong tally: 2", True),
    ]
    assert (shapes.check(), shapes.status().detections) == ([], 2)
    with database.transaction() as connection:
        connection.execute(text("UPDATE sightdb_store.model_version SET arrays[4] = '' WHERE id = 1"))
    result = invoke("check")
    assert (result.exit_code, "class 'ring' are damaged" in result.stdout) == (1, True)


def test_a_backup_moves_an_embedded_store_to_a_server(library, photos, tmp_path):
    made.film(photos / "a.mp4", ("ring", 1), ("cross", 1))
    (tmp_path / "names.csv").write_text("/m/01,Ring\n")
    rings = made.box_table(tmp_path / "rings", {"ring": 6})
    with Library(tmp_path / "embedded", "") as embedded:
        embedded.load_entities(tmp_path / "names.csv")
        embedded.add_classes(NewClass("ring", rings))
        embedded.index(photos, collection="mine")
        embedded.backup(tmp_path / "all.zip")
        before, hits = everything(embedded), embedded.search("ring", min_confidence=0)
    assert (tmp_path / "all.zip").stat().st_mode & 0o077 == 0
    assert "Restored 1 classes, 3 files" in invoke("restore", tmp_path / "all.zip").stderr
    assert (everything(library), library.search("ring", min_confidence=0)) == (before, hits)
    assert (library.index(photos), library.check()) == (SweepReport(unchanged=3), [])
    made.register(library._database, "cross")
    assert library.index([photos, rings]).files == 9
    with pytest.raises(SightdbError, match="not empty"):
        library.restore(tmp_path / "all.zip")
    with pytest.raises(SightdbError, match="exists; give another name"):
        invoke("backup", tmp_path / "all.zip")


def test_a_damaged_or_newer_backup_changes_nothing(shapes, new_database_url, photos, tmp_path):
    shapes.index(photos)
    shapes.backup(path := tmp_path / "all.zip")
    whole = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        at = archive.getinfo("detection").header_offset + 70
    with zipfile.ZipFile(tmp_path / "newer.zip", "w") as archive:
        archive.writestr("sightdb-backup.json", json.dumps({"format": "999"}))
    with Library(tmp_path / "new", new_database_url()) as new:
        empty = everything(new)
        for content, cause in [
            (whole[:-100], "not a whole"),
            (whole[:at] + b"junk" + whole[at + 4 :], "not a whole"),
            ((tmp_path / "newer.zip").read_bytes(), "format 999"),
        ]:
            path.write_bytes(content)
            with pytest.raises(SightdbError, match=rf"all\.zip: .*{cause}"):
                new.restore(path)
            assert everything(new) == empty


def test_a_removed_class_s_work_does_not_pass_for_a_new_one_s_after_a_restore(shapes, photos, tmp_path):
    shapes.index(photos)
    shapes.remove_classes("cross")
    shapes.backup(tmp_path / "all.zip")
    with Library(tmp_path / "new", "") as new:
        new.restore(tmp_path / "all.zip")
        made.register(new._database, "cross")
        assert new.index(photos).detections == 1

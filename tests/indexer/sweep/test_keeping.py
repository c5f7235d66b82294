"""No plain command makes results coarser, or loses a label or a mark."""

import os
import shutil

import pytest
from PIL import Image
from sqlalchemy import text

from sightdb import Pruned, Sampling, Settings, SightdbError, SweepReport
from sightdb.indexer.sweep import tasks
from sightdb.store.results import moves
from tests import made
from tests.cli.test_cli import invoke


def states(library, root, columns="status"):
    rows = library.sql(f"select path, {columns} from files order by 1").rows
    return {os.path.relpath(path, root): rest[0] if len(rest) == 1 else (*rest,) for path, *rest in rows}


def rows(library):
    return library.sql("select time_s, class, score, x0 from detections order by 1, 2, 3").rows


def small_ring(path, seed=0):
    """It is too small to be found at the default working size."""
    made.scene("ring", (800, 400, 864, 464), (1600, 1000), seed, noise=1).save(path, quality=95)


def with_comment(path):
    whole = path.read_bytes()
    path.write_bytes(whole[:2] + b"\xff\xfe\x00\x06note" + whole[2:])


def test_a_video_remembers_its_sampling_until_another_is_given(shapes, photos):
    made.film(photos / "a.mp4", ("ring", 2))
    invoke("index", photos, "--frames", "0.4")
    fine = rows(shapes)
    assert (len(fine), shapes.index(photos), shapes.index()) == (3, *[SweepReport(unchanged=3)] * 2)
    assert shapes.sql("select count(settings) from files").rows == [(1,)]
    made.film(photos / "a.mp4", ("ring", 1), ("cross", 1))
    invoke("index", photos, "--levels", "6")
    assert shapes.sql("select max(time_s) from frames").rows == [(1.2,)]
    shapes.index(photos, sampling=Sampling())
    assert shapes.sql("select max(time_s) from frames").rows == [(1.0,)]


def test_a_working_size_outlasts_new_classes_other_options_moves_edits_and_failures(
    library, database, tmp_path
):
    (folder := tmp_path / "photos").mkdir()
    small_ring(folder / "a.jpg")
    made.register(database, "cross")
    invoke("index", folder, "--max-pixels", 2_000_000)
    made.register(database, "ring")

    def finds_it(*options):
        invoke("index", folder, *options)
        return len(library.search("ring")) == 1

    assert finds_it()
    assert finds_it("--levels", 4)
    (folder / "a.jpg").rename(folder / "b.jpg")
    assert finds_it()
    (folder / "b.jpg").write_text("ruined")
    assert not finds_it()
    small_ring(folder / "b.jpg", seed=1)
    assert finds_it()
    assert finds_it("--reread")
    assert not finds_it("--reset")


def test_each_class_keeps_its_own_settings_through_new_versions_and_resampling(shapes, database, photos):
    made.film(photos / "a.mp4", ("ring", 1), ("cross", 1))
    shapes.index(photos)
    shapes.index(photos, classes="ring", min_confidence=1e-9)
    deep = "select class, min(confidence) < 0.001 from detections group by 1 order by 1"
    assert shapes.index(photos) == SweepReport(unchanged=3)
    made.register(database, "ring", replace=True)
    shapes.index(photos, sampling={"frames": 0.6})
    assert shapes.sql(deep).rows == [("cross", False), ("ring", True)]
    assert shapes.sql("select count(*) from frame_classes").rows == [(8,)]
    assert (shapes.index(), shapes.check()) == (SweepReport(unchanged=3), [])


def test_files_on_a_drive_that_was_away_come_back_and_are_never_pruned(shapes, photos, tmp_path):
    (root := tmp_path / "root").mkdir()
    made.scene("nothing").save(root / "here.png")
    drive = photos.rename(root / "drive")
    shapes.index(root, collection="kept")
    for come_back in (shapes.index, shapes.prune):
        drive.rename(photos)
        drive.mkdir()
        shapes.index(root)
        assert shapes.search("ring") == []
        assert f"remove the folder:\n        2  {drive}" in invoke("prune", "--yes").stderr
        photos.rename(drive)
        come_back()
        assert {*states(shapes, root, "status, collection").values()} == {("indexed", "kept")}
    shutil.rmtree(drive)
    shapes.index(root)
    assert f"Missing files:\n        2  {drive}\nDelete 2" in invoke("prune", input="n\n").stderr
    assert shapes.prune() == Pruned(2, 2, 2)


def test_sweeping_one_folder_leaves_copies_on_an_unplugged_drive_alone(shapes, photos, tmp_path):
    (tmp_path / "media" / "another drive").mkdir(parents=True)
    shapes.index(usb := shutil.copytree(photos, tmp_path / "media" / "usb"))
    shutil.rmtree(usb)
    for _ in range(2):
        shapes.index(photos)
    assert {*states(shapes, tmp_path).values()} == {"indexed"}


def test_labels_follow_files_that_move(shapes, photos, tmp_path):
    (root := tmp_path / "root").mkdir()
    album = photos.rename(root / "a")
    shutil.copy(album / "ring.png", album / "twin.png")
    (album / "bad.jpg").write_text("text")
    (album / "list.csv").write_text("path,title\nring.png,One\ntwin.png,Two\nbad.jpg,Three\n")
    shapes.index(album / "list.csv", collection="listed")
    labelled = "collection, metadata ->> 'title'"
    for name, label in [("b", "listed"), ("c", "second"), ("a", "second")]:
        album = album.rename(root / name)
        shapes.index(root)
        if name == "c":
            shapes.index([album / file for file in ("ring.png", "twin.png", "bad.jpg")], collection="second")
        now = states(shapes, album, labelled)
        assert [now[file] for file in ("ring.png", "twin.png", "bad.jpg", "cross.png")] == [
            *((label, title) for title in ("One", "Two", "Three")),
            ("default", None),
        ]
    shapes.prune()
    assert len(states(shapes, album)) == 4


def test_labels_follow_a_file_whose_new_place_was_swept_first(shapes, photos, tmp_path):
    shapes.index(photos, collection="mine")
    shapes.index(shutil.copytree(photos, tmp_path / "other disk"))
    (photos / "ring.png").unlink()
    shapes.index(photos)
    assert states(shapes, tmp_path, "collection")["other disk/ring.png"] == "mine"


def test_pruning_during_the_sweep_of_a_moved_folder_loses_nothing(shapes, photos, tmp_path):
    shapes.index(photos, collection="mine")
    moved = photos.rename(tmp_path / "moved")
    shapes.index(tmp_path, progress=lambda *_: shapes.prune())
    assert states(shapes, moved, "status, collection")["ring.png"] == ("indexed", "mine")
    assert (len(shapes.search("ring")), shapes.check()) == (1, [])


def test_a_content_that_is_pruned_under_a_worker_is_scored_again(
    shapes, database, photos, tmp_path, monkeypatch
):
    shapes.index(photos)
    moved, write = photos.rename(tmp_path / "moved"), tasks.write
    with database.transaction() as connection:
        moves.mark_missing(connection, [str(photos / name) for name in os.listdir(moved)])
    monkeypatch.setattr(tasks, "write", lambda *given: (shapes.prune(), write(*given))[1])
    assert shapes.index(moved) == SweepReport(files=2, frames=2, detections=2)
    assert shapes.check() == []


def test_check_finds_an_indexed_file_with_no_frames(shapes, database, photos):
    shapes.index(photos, collection="mine")
    with database.transaction() as connection:
        for table in ("frame", "coverage", "class_tally"):
            connection.execute(text(f"DELETE FROM sightdb_store.{table}"))
    assert [found.problem[:20] for found in shapes.check()] == ["files with no frames"]
    assert (shapes.index().frames, len(shapes.search("ring", collection="mine"))) == (2, 1)


def test_a_row_that_leaves_its_manifest_leaves_the_results_unless_another_source_holds_it(
    shapes, photos, tmp_path
):
    (tmp_path / "album").mkdir()
    for path in ("album/a.png", "b.png", "c.png", "d.png"):
        shutil.copy(photos / "ring.png", tmp_path / path)
    manifest = tmp_path / "list.txt"
    manifest.write_text("photos/ring.png\nalbum\nb.png\nc.png\nd.png\n")
    (tmp_path / "other.txt").write_text("c.png\n")
    shapes.index([manifest, tmp_path / "other.txt", photos])
    manifest.write_text("d.png\n")
    for paths in (manifest, ()):
        shapes.index(paths)
        assert [path for path, status in states(shapes, tmp_path).items() if status == "missing"] == [
            "album/a.png",
            "b.png",
        ]
    manifest.write_text("d.png\nb.png\n")
    assert (shapes.index(manifest), shapes.prune().files) == (SweepReport(unchanged=2), 1)


def test_a_manifest_s_folder_that_is_away_keeps_its_files(shapes, photos, tmp_path):
    shutil.copy(photos / "ring.png", tmp_path / "here.png")
    (tmp_path / "list.txt").write_text("here.png\nphotos\n")
    shapes.index(tmp_path / "list.txt")
    photos.rename(tmp_path / "away")
    photos.mkdir()
    shapes.index(tmp_path / "list.txt")
    assert {*states(shapes, tmp_path).values()} == {"indexed"}


def test_side_folders_and_exclusions_are_left_out_unless_they_are_named(shapes, photos):
    sides = [
        "@eaDir/ring.png",
        "#recycle",
        "$Recycle.Bin/S-1",
        "x Previews.lrdata",
        "a.photoslibrary/resources",
    ]
    for folder in [*sides, "resources", "raw/deep"]:
        (photos / folder).mkdir(parents=True)
        shutil.copy(photos / "ring.png", photos / folder / "thumb.png")

    def indexed():
        return [path for path, status in states(shapes, photos).items() if status == "indexed"]

    shapes.index(photos)
    everything = ["cross.png", "raw/deep/thumb.png", "resources/thumb.png", "ring.png"]
    assert indexed() == everything
    shapes.index(photos / "#recycle")
    invoke("index", photos, "--exclude", "raw/", "--exclude", "CROSS.*")
    for paths in (photos, (), photos.parent):
        shapes.index(paths)
        assert indexed() == ["#recycle/thumb.png", "resources/thumb.png", "ring.png"]
    invoke("index", photos, "--exclude", "")
    assert indexed() == ["#recycle/thumb.png", *everything]


def test_a_cut_video_is_reported_and_keeps_what_could_be_read(shapes, tmp_path, caplog):
    pictures = [(n / 5, made.scene("ring", seed=n)) for n in range(20)]
    whole = made.video(tmp_path / "a.mp4", pictures, container_options={"movflags": "faststart"})
    whole.write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])
    shapes.index(whole)
    ((status, complete, error),) = shapes.sql("select status, complete, error from files").rows
    assert (status, complete, len(shapes.search("ring"))) == ("indexed", False, 1)
    assert "cut short" in error
    assert error in caplog.text


def test_a_sidecar_that_turns_a_picture_has_it_scored_again(shapes, photos):
    shutil.copy(photos / "ring.png", photos / "twin.png")
    shapes.index(photos)
    (photos / "twin.png.xmp").write_text(
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description xmlns:tiff="http://ns.adobe.com/tiff/1.0/" tiff:Orientation="6"/></rdf:RDF>'
    )
    assert shapes.index(photos).frames == 1
    sizes = "select width, count(distinct sha256) from frames join files using (path) group by 1 order by 1"
    assert shapes.sql(sizes).rows == [(160, 1), (200, 2)]
    assert shapes.sql("select count(distinct sha256) from files").rows == [(2,)]


def test_marks_outlast_edits_that_leave_the_picture_as_it_was(shapes, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    made.scene("ring").save(path := folder / "a.jpg", quality=95)
    shapes.index(folder, collection="mine")
    (hit,) = shapes.search("ring")
    mark = shapes.mark(hit.frame_id, "ring", hit.detections[0].box, right=False)
    with_comment(path)
    shapes.index(folder)
    with_comment(path := path.rename(folder / "b.jpg"))
    shapes.index(folder)
    shapes.prune()
    assert (shapes.search("ring"), shapes.sql("select path from marks").rows) == ([], [(str(path),)])
    assert states(shapes, folder, "collection") == {"b.jpg": "mine"}
    Image.open(path).point(lambda level: level - 20).save(folder / "darker.jpg", quality=95)
    shapes.index(folder)
    assert len(shapes.search("ring")) == 1
    shapes.unmark(mark)
    assert (len(shapes.search("ring")), shapes.check()) == (2, [])
    assert shapes.sql("select count(*) from sightdb_store.snapshot").rows == [(0,)]


def test_a_mark_keeps_what_refining_needs_even_of_a_small_object(shapes, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    small_ring(folder / "a.jpg")
    made.scene("ring").save(folder / "b.png")
    shapes.index(folder, settings=Settings(max_pixels=2_000_000))
    for hit in shapes.search("ring"):
        shapes.mark(hit.frame_id, "ring", hit.detections[0].box, right=True)
    shutil.rmtree(folder)
    shapes.index(tmp_path)
    shapes.prune()
    assert shapes.refine("ring").right == 2
    assert "with 2 marks" in invoke("class", "remove", "ring", "--yes").stderr


def test_refining_again_does_not_forget_old_marks_whose_files_are_away(shapes, database, photos, tmp_path):
    shapes.index(photos)
    for name in ("ring", "cross"):
        shapes.mark(shapes.search(name)[0].frame_id, "ring", made.BOX, right=name == "ring")
    shapes.refine("ring")
    with database.transaction() as connection:  # As an upgrade leaves a mark whose file it cannot read.
        connection.execute(text("UPDATE sightdb_store.mark SET snapshot_id = NULL WHERE NOT is_right"))
    photos.rename(tmp_path / "away")
    with pytest.raises(SightdbError, match=r"cross\.png, and a new version would forget them"):
        shapes.refine("ring")
    (tmp_path / "away").rename(photos)
    assert shapes.refine("ring").wrong == 1

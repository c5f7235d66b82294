"""Exports of the matching files, and the rules that all exported folders follow."""

import io
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sightdb import SightdbError
from sightdb.indexer.formats.exports.names import flat_stems, mirrored_name
from tests import made
from tests.cli.test_cli import invoke
from tests.indexer.formats.exports.conftest import NAMES, contents


def test_copies_keep_their_names_and_times_and_add_up(library, album, tmp_path):
    folder, originals = tmp_path / "out", contents(album)
    assert "Files written: 2." in invoke("export", folder, "--format", "files", "--query", "no").stderr
    assert contents(folder) == {name: originals[name] for name in ("a.png", "trip/A.jpg")}
    assert library.export(folder, form="files", classes=NAMES[1]) == 1
    assert {*originals} - {*contents(folder)} == {"empty.jpg"}


def test_nothing_is_written_through_a_link_or_over_an_original(library, album, tmp_path):
    folder, originals = tmp_path / "out", contents(album)
    library.export(folder, form="files", link=True)
    assert (folder / "a.png").readlink() == album / "a.png"
    library.export(folder, form="files")
    assert ((folder / "a.png").is_symlink(), contents(folder)) == (False, originals)

    (folder / "a.png").unlink()
    (folder / "a.png").symlink_to(album / "empty.jpg")
    with pytest.raises(SightdbError, match="link to another file"):
        library.export(folder, form="files")
    library.export(folder, form="files", replace=True)
    for link in (True, False):
        library.export(album, form="files", link=link, replace=True)
    with pytest.raises(SightdbError, match=r"A\.jpg is an indexed file"):  # Its upright copy has that name.
        library.export(album / "trip", form="coco", path=album / "trip", replace=True)
    assert contents(album) == contents(folder) == originals


def test_a_user_s_file_stops_the_export_before_it_starts(library, album, tmp_path):
    (folder := tmp_path / "out" / "trip").mkdir(parents=True)
    (folder / "A.jpg").write_text("mine")
    with pytest.raises(SightdbError, match="did not write it"):
        library.export(folder.parent, form="files")
    assert [*contents(folder.parent)] == ["trip/A.jpg"]


@pytest.mark.parametrize("form", ["files", "yolo"])
def test_files_that_changed_or_went_are_reported_and_the_rest_written(library, album, tmp_path, caplog, form):
    (album / "empty.jpg").unlink()
    made.scene("cross").save(album / "a.png")
    with pytest.raises(SightdbError, match="left out 2"):
        library.export(tmp_path / "out", form=form)
    assert "a.png: it has changed since it was indexed" in caplog.text
    assert "empty.jpg: No such file" in caplog.text
    assert len(contents(tmp_path / "out")) == {"files": 2, "yolo": 6}[form]


def test_options_that_do_not_fit_the_format_are_refused(library, tmp_path):
    (tmp_path / "plain").write_text("mine")
    for target, options, cause in [
        (io.BytesIO(), {"form": "yolo"}, "needs a folder"),
        (tmp_path / "plain", {"form": "files"}, "needs a folder"),
        (tmp_path / "a.csv", {"link": True}, "--link is for"),
        (tmp_path / "out", {"form": "clips"}, "--query, --classes or --track"),
        (tmp_path / "out", {}, "give a format"),
    ]:
        with pytest.raises(SightdbError, match=cause):
            library.export(target, **options)


@settings(max_examples=200)
@given(st.sets(st.text("aA./\\?\n\udce9é", min_size=1, max_size=6).map(lambda key: f"s3://b/{key}x")))
def test_names_are_distinct_and_stay_in_the_folder(urls):
    mirrored, stems = [mirrored_name(url, "/") for url in urls], [*flat_stems(urls).values()]
    assert len({*mirrored}) == len({stem.casefold() for stem in stems}) == len(urls)
    for name in mirrored + stems:
        assert name.isprintable()
        assert os.path.normpath(f"/out/{name}") == f"/out/{name}"
    assert not any("/" in stem for stem in stems)

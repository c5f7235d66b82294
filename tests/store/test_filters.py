"""Filters of searches and exports, and the dates that they go by."""

import io
import json
from datetime import UTC, date, datetime, timedelta

import av
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image
from sqlalchemy import update

from sightdb import Facets, SightdbError, SweepReport
from sightdb.cli import main
from sightdb.store.browsing import facets
from sightdb.store.postgres import schema
from sightdb.store.results.dates import parse_period
from tests import generated, made
from tests.generated import Shown

ODD = "O'Hara \\ 100%s {0} é😀"


def photo(path, taken=None, seed=0):
    exif = Image.Exif()
    if taken:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
    path.parent.mkdir(parents=True, exist_ok=True)
    made.scene("ring", seed=seed, noise=1).save(path, exif=exif.tobytes(), quality=98)


def clip(path, **tags):
    made.film(path.with_name("plain.mp4"), ("ring", 1))
    with (
        av.open(path.with_name("plain.mp4")) as source,
        av.open(path, "w", options={"movflags": "use_metadata_tags"}) as target,
    ):
        target.metadata.update(tags)
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.dts is not None:
                packet.stream = stream
                target.mux(packet)
    path.with_name("plain.mp4").unlink()


@pytest.fixture
def album(shapes, tmp_path):
    folder = tmp_path / "album"
    photo(folder / "june.jpg", "2021:06:30 23:59:59")
    photo(folder / "trip" / "july.png", "2021:07:01 00:00:00", 1)
    photo(folder / "trip" / "scan.jpg", "2024:01:01 12:00:00", 2)
    photo(folder / "unset.jpg", "0000:00:00 00:00:00", 3)
    clip(folder / "clip.mp4", creation_time="2022-03-04T05:06:07Z")
    (folder / "list.csv").write_text(
        f"path,Date Taken,Home City\ntrip/scan.jpg,1987,Paris\njune.jpg,,Lyon\nunset.jpg,6/7/2021,{ODD}\n"
    )
    shapes.index([folder, folder / "list.csv"])
    return folder


def dates(library):
    return dict(library.sql("select regexp_replace(path, '.*/', ''), taken_at from files").rows)


@pytest.mark.parametrize("sampled", [2, 2000])
def test_facets_give_the_values_that_filters_take(shapes, album, monkeypatch, sampled):
    monkeypatch.setattr(facets, "_SAMPLED_FILES", sampled)
    shapes.index(album / "trip", collection="Trip")
    found = shapes.facets()
    assert found.collections == ["default", "Trip"]
    assert len(found.columns["home_city"]) == min(sampled, 3)
    assert {*found.columns["home_city"]} <= {"Lyon", ODD, "Paris"}
    assert all(shapes.search("ring", where={key: values[0]}) for key, values in found.columns.items())


def test_folders_are_those_that_hold_indexed_files(library, database):
    def add(*paths):
        generated.store(database, [Shown(path, None, ["dog"], []) for path in paths])

    assert (library.folders(), library.facets()) == ([], Facets([], {}))
    generated.register(database)
    add("/m/ab/1", "/m/ab/x/1", "/m/a/1", "/m/a b/y/z/1", "/m/a.jpg", "/m/a0/1", "/m/\u00e9%/1", "/m/gone/1")
    with database.transaction() as connection:
        connection.execute(update(schema.file).filter_by(path="/m/gone/1").values(missing=True))
    tops = ["/m/a", "/m/a b", "/m/a0", "/m/ab", "/m/\u00e9%"]
    assert library.folders() == library.folders("/m/") == tops
    assert [*map(library.folders, ["/", "/m/a", "/m/a b", "/no"])] == [["/m"], [], ["/m/a b/y"], []]
    add("s3://one/a/1", "s3://other/1", "https://host/a/1")
    assert library.folders() == [*tops, "https://host/a", "s3://one", "s3://other"]
    assert library.folders("s3://one") == ["s3://one/a"]


def test_each_filter_narrows_searches_and_exports_alike(shapes, album):
    cases = [
        ({}, "clip july june scan unset"),
        ({"since": 2021}, "clip july june"),
        ({"until": "2021-06"}, "june scan"),
        ({"since": date(2021, 7, 1), "until": date(2021, 7, 1)}, "july"),
        ({"since": datetime(2021, 6, 30, 23, 59, 59, tzinfo=UTC), "until": "2021"}, "july june"),
        ({"where": "Home City=Paris"}, "scan"),
        ({"where": {"home_city": ["Paris", "Lyon"]}}, "june scan"),
        ({"where": ["home_city=Paris", "home_city=Lyon", "date_taken=1987"]}, "scan"),
        ({"where": {"home_city": ODD}}, "unset"),
        ({"where": {"home_city": "Rome"}}, ""),
        ({"media": "video"}, "clip"),
        ({"media": "photo", "path": album / "trip", "since": "2000"}, "july"),
    ]
    for filters, expected in cases:
        hits, exported = shapes.search("ring", limit=0, **filters), io.BytesIO()
        assert sorted(hit.path.rpartition("/")[2].partition(".")[0] for hit in hits) == expected.split()
        assert {hit.path for hit in shapes.search("not cross", **filters)} == {hit.path for hit in hits}
        shapes.export(exported, form="csv", query="ring", **filters)
        rows = exported.getvalue().decode().splitlines()[1:]
        assert {row.split(",")[1] for row in rows} == {hit.path for hit in hits}
    options = ["--since", "1980", "--until", "2021", "--where", "home city=Lyon", "--media", "photo"]
    printed = CliRunner().invoke(main, ["search", "ring", *options, "--limit", "0", "--format", "json"])
    assert [hit["path"] for hit in json.loads(printed.stdout)] == [str(album / "june.jpg")]

    for filters, cause in [
        ({"path": album / "tri"}, "no indexed file is at or under .*tri;"),
        ({"where": "town=Paris"}, "no file has a column 'town'; some that they have are date_taken, home"),
        ({"where": "home_city"}, "like city=Paris"),
        ({"where": {"home_city": "\0"}}, "like city=Paris"),
        ({"where": {"home_city": []}}, "is empty"),
        ({"since": "2021-02-30"}, "is not a date like"),
        ({"since": 2022, "until": 2021}, "swap them"),
        ({"media": "sound"}, "photo or video"),
    ]:
        with pytest.raises(SightdbError, match=cause):
            shapes.search("ring", **filters)


def test_dates_come_from_manifests_then_files_and_follow_changes(shapes, album, caplog):
    assert "dates like '6/7/2021' are not read" in caplog.get_records("setup")[-1].message
    expected = {
        "june.jpg": datetime(2021, 6, 30, 23, 59, 59),
        "july.png": datetime(2021, 7, 1),
        "scan.jpg": datetime(1987, 1, 1),
        "unset.jpg": None,
        "clip.mp4": datetime(2022, 3, 4, 5, 6, 7),
    }
    assert dates(shapes) == expected
    (album / "later.csv").write_text("path;date\njune.jpg;14.06.2021 08:30\n")
    assert shapes.index(album / "later.csv") == SweepReport(unchanged=1)
    (album / "trip" / "scan.jpg").rename(album / "moved.jpg")
    local = {"com.apple.quicktime.creationdate": "2022-03-03T21:06:07-0800"}
    clip(album / "clip.mp4", creation_time="2022-03-04T05:06:07Z", **local)
    shapes.index(album)
    assert dates(shapes) == expected | {
        "june.jpg": datetime(2021, 6, 14, 8, 30),
        "moved.jpg": datetime(1987, 1, 1),
        "clip.mp4": datetime(2022, 3, 3, 21, 6, 7),
    }


def test_files_of_an_upgraded_store_are_dated_by_a_sweep_that_scores_nothing(shapes, database, album, caplog):
    expected = dates(shapes)
    with database.session() as session:
        session.execute("UPDATE sightdb_store.file SET undated = true, listed_at = NULL, recorded_at = NULL")
    assert shapes.search("ring", since=1900) == []
    assert "have no date yet" in caplog.text
    assert shapes.index() == SweepReport(unchanged=5)
    assert dates(shapes) == expected
    caplog.clear()
    assert len(shapes.search("ring", since=1900)) == 4
    assert not caplog.text


@given(st.datetimes(max_value=datetime(9998, 1, 1), min_value=datetime(1000, 1, 1)))
def test_a_date_names_the_period_that_holds_it(moment):
    for form in (
        "%Y",
        "%Y-%m",
        "%Y/%m/%d",
        "%d.%m.%Y %H:%M",
        "%Y:%m:%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%f+02:00",
    ):
        form_of_period = form.replace("%f", "0")
        start, end = parse_period(moment.strftime(form))
        tick = timedelta(microseconds=1)
        texts = [edge.strftime(form_of_period) for edge in (start - tick, start, end - tick, end)]
        assert [text == moment.strftime(form_of_period) for text in texts] == [False, True, True, False]


@given(st.text("0129-/:. TZ+", max_size=22) | st.text())
def test_any_text_is_a_period_or_none(text):
    period = parse_period(text)
    assert period is None or period.start < period.end

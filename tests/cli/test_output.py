"""Results on their way out: printed, exported, in pandas, and through other programs' connections."""

import csv
import json
import os
import random
import signal
import subprocess

import psycopg
import pyarrow.parquet
import pytest
from pycocotools.coco import COCO
from sqlalchemy import text

from sightdb import Library
from sightdb.indexer.formats.exports import selection
from tests import generated, made
from tests.cli.test_cli import invoke
from tests.generated import Shown

BOX = (10, 20, 40, 60)
NAMES = ["=1+1", "caf\u00e9"]


@pytest.fixture
def stored(library, database):
    made.register(database, "ring", "ring", names=NAMES)
    frames = [
        Shown("/a,b.jpg", None, NAMES, [(NAMES[0], 0.75, BOX), (NAMES[1], 0.5, BOX), (NAMES[1], 0.1, BOX)]),
        Shown("/empty.jpg", None, NAMES, []),
        *(Shown("/film.mp4", n, NAMES, [(NAMES[1], 0.5 + n / 8, BOX)], "films") for n in range(2)),
    ]
    generated.store(database, frames, NAMES)
    return library


def test_a_search_prints_in_each_format(stored):
    first = invoke("search", "CAF\u00c9", "--limit", 1, "--format", "json")
    (hit,) = json.loads(first.stdout)
    assert [hit[key] for key in ("path", "time_s", "start_s", "end_s")] == ["/film.mp4", 1, 0, 2]
    rest = invoke("search", "CAF\u00c9", "--after", first.stderr.split()[-1], "--format", "csv")
    assert (rest.stdout.splitlines()[1:], rest.stderr) == (['"/a,b.jpg",,0.5,1,,'], "")
    assert invoke("search", "caf\u00e9", "--format", "paths0").stdout == "/film.mp4\0/a,b.jpg\0"
    statement = invoke("search", "not", '"=1+1"', "--collection", "default", "--format", "sql").stdout
    assert [row[1] for row in stored.sql(statement).rows] == ["/empty.jpg"]
    assert made.run("search", "caf\u00e9 and cafe").stderr.splitlines()[:2] == [
        "  caf\u00e9 and cafe",
        "           ^",
    ]


def test_results_go_into_pandas(stored):
    table = stored.search('caf\u00e9 or not "=1+1"').to_pandas()
    assert table["path"].tolist() == ["/a,b.jpg", "/empty.jpg", "/film.mp4"]
    assert table["x1"].fillna(0).tolist() == [40, 0, 40]
    assert stored.search(
        like=table["frame_id"][2], min_confidence=table["confidence"].min(), limit=table["frame_id"][0]
    ).next
    assert stored.sql("table classes").to_pandas()["name"].tolist() == NAMES


def test_every_format_holds_the_same_detections(stored, tmp_path, monkeypatch):
    monkeypatch.setattr(selection, "_BATCH", 3)
    monkeypatch.setattr("sightdb.indexer.formats.exports.coco._BATCH", 3)
    paths = [tmp_path / f"all.{suffix}" for suffix in ("json", "CSV", "parquet")]
    assert [stored.export(path, complete=True) for path in paths] == [4] * 3
    expected = [
        ("/a,b.jpg", NAMES[0], 0.75),
        ("/a,b.jpg", NAMES[1], 0.5),
        *(("/film.mp4", NAMES[1], time_s) for time_s in (0.5, 0.625)),
    ]
    coco = COCO(tmp_path / "all.json")
    found = [
        (
            coco.imgs[annotation["image_id"]]["file_name"],
            coco.cats[annotation["category_id"]]["name"],
            annotation["score"],
        )
        for annotation in coco.anns.values()
    ]
    assert (sorted(found), len(coco.imgs), coco.anns[1]["bbox"]) == (expected, 4, [10, 20, 30, 40])
    rows = pyarrow.parquet.read_table(tmp_path / "all.parquet").to_pylist()
    assert sorted((row["path"], row["class"], row["confidence"]) for row in rows) == expected
    rows = csv.DictReader((tmp_path / "all.CSV").read_text().splitlines())
    assert sorted((row["path"], row["class"], float(row["confidence"])) for row in rows) == [
        ("/a,b.jpg", "'=1+1", 0.75),
        *expected[1:],
    ]


def test_an_export_can_be_narrowed(stored, tmp_path):
    printed = invoke("export", "--query", '"=1+1"', "--classes", NAMES[1], "--min-confidence", 0.05)
    assert len(printed.stdout.splitlines()) == 3
    assert stored.export(tmp_path / "none.json", collection="films", path="/a,b.jpg") == 0
    assert COCO(tmp_path / "none.json").imgs == {}


def test_filters_on_the_views_reach_the_indexes(library, database):
    generated.register(database)
    generated.store(database, generated.random_frames(random.Random(0), 30))
    for query, index in {
        "detections where class = 'cat' and confidence > 0.9": "postings",
        "detections where mid = '/m/01'": "postings",
        "detections where frame_id = 7": "file_frame_pkey",
        "detections where path = '/media/a/3'": "files_by_path",
        "frames where path like '/media/ab/1%'": "files_by_path",
    }.items():
        with database.transaction() as connection:
            connection.execute(text("SET LOCAL enable_seqscan = off"))
            plan = "\n".join(connection.scalars(text(f"EXPLAIN SELECT * FROM {query}")))
        assert (index in plan, "Seq Scan" in plan) == (True, False), plan
    assert (
        library.sql("select col_description('detections'::regclass, 8)")
        .rows[0][0]
        .startswith("The estimated")
    )


def test_other_programs_can_read_the_embedded_store_and_no_more(tmp_path):
    env = os.environ | {"SIGHTDB_HOME": str(tmp_path), "SIGHTDB_DATABASE_URL": ""}
    with Library(tmp_path, "") as library:
        made.register(library._database, "ring")
    assert made.run("psql", "-Atc", "select name from classes", env=env).stdout == "ring\n"
    assert "permission denied" in made.run("psql", "-c", "delete from sightdb_store.class", env=env).stderr
    with subprocess.Popen(
        [made.PROGRAM, "listen", "--port", "0"], env=env, stdout=subprocess.PIPE, text=True
    ) as relay:
        try:
            url = relay.stdout.readline().strip()
            with psycopg.connect(url) as connection:
                assert connection.execute("select name, inet_server_addr() from classes").fetchall() == [
                    ("ring", None)
                ]
            for changes in ({"password": "wrong"}, {"user": "postgres"}, {"user": "sightdb"}):
                with pytest.raises(
                    psycopg.OperationalError, match=r"password authentication|only the account"
                ):
                    psycopg.connect(url, **changes)
        finally:
            relay.send_signal(signal.SIGTERM)
    assert "@127.0.0.1:" in url

"""Manifests, and files behind URLs."""

import json
import logging
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sightdb import SightdbError, SweepReport, UnreadableFileError, contact_sheet
from sightdb.indexer.media import sources
from sightdb.indexer.sweep.manifest import read_manifest
from tests import made


def read(tmp_path, text, name="list.csv"):
    (tmp_path / name).write_bytes(text.encode())
    entries = read_manifest(tmp_path / name)
    return [(os.path.relpath(path, tmp_path), columns and json.loads(columns)) for path, columns in entries]


@pytest.mark.parametrize(
    "text",
    [
        'path,video_id,title\na/1.jpg,7,"One, two"\nb.mp4,8,\n',
        "\ufeffMy clips\r\n\r\nVideo ID;Title;PATH\r\n7;One, two;a\\1.jpg\r\n;;\r\n8;;b.mp4\r\n",
        "video_id\tthumb\ttitle\n7\ta/1.jpg\tOne, two\nvideo_id\tthumb\ttitle\n8\t b.mp4 \n",
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    expected = [("a/1.jpg", {"video_id": "7", "title": "One, two"}), ("b.mp4", {"video_id": "8"})]
    assert read(tmp_path, text) == read(tmp_path, text, "list.txt") == expected


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("a, b.jpg\nc, d.mp4\n", "list.txt"),
        ('Holiday\r\n\r\n"a, b.jpg"\r\n# later\r\n./c, d.mp4', "list.txt"),
        ('"a, b.jpg"\n"c, d.mp4"\n', "list.csv"),
        ('Path\n"a, b.jpg"\nc, d.mp4\n', "list.csv"),
    ],
)
def test_a_plain_list_keeps_its_commas(tmp_path, text, name):
    assert read(tmp_path, text, name) == [("a, b.jpg", None), ("c, d.mp4", None)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.jpg,7\nb.jpg,8\n", "no header"),
        ("small,large\na.jpg,b.jpg\n", "several columns hold files"),
        ("path,Title,title\na.jpg,x,y\n", "two columns are named 'title'"),
        ("path,title\na.jpg,x\nb.jpg,y, z\n", "line 3 has more cells"),
        ("path,title\n", "lists no files"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, text, cause):
    with pytest.raises(UnreadableFileError, match=rf"list\.csv: .*{cause}"):
        read(tmp_path, text)


@given(st.lists(st.text(st.characters(exclude_categories=["Cs", "Cc"])), min_size=1, max_size=4))
def test_any_title_survives(tmp_path_factory, titles):
    lines = ["path,title", *('a.jpg,"' + title.replace('"', '""') + '"' for title in titles)]
    found = read(tmp_path_factory.mktemp("list"), "\n".join(lines))
    assert [(columns or {}).get("title", "") for _, columns in found] == [title.strip() for title in titles]


def test_a_manifest_s_columns_can_be_joined_and_changed(shapes, photos, tmp_path):
    joined = "select metadata ->> 'title', class from detections join files using (path) order by 2"
    manifest = tmp_path / "list.csv"
    manifest.write_text("path,title\nphotos/ring.png,It's round\nphotos/cross.png,X\nphotos/never.png,\n")
    assert shapes.index([manifest, photos]) == SweepReport(files=2, frames=2, detections=2, failed=1)
    assert shapes.sql(joined).rows == [("X", "cross"), ("It's round", "ring")]
    manifest.write_text("path,title\nphotos/ring.png,O\nphotos/cross.png,X\n")
    (photos / "cross.png").rename(tmp_path / "away.png")
    assert shapes.index(manifest) == SweepReport(unchanged=1)
    assert shapes.sql(joined).rows == [("O", "ring")]
    (tmp_path / "away.png").rename(photos / "cross.png")
    assert shapes.index(photos).frames == 0
    assert shapes.sql(joined).rows == [("X", "cross"), ("O", "ring")]


@pytest.fixture
def bucket(monkeypatch):
    """An S3 server of our own, on loopback. The environment keeps clients from looking anywhere else."""
    import fsspec
    from moto.s3.models import s3_backends
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    for name, value in {
        "AWS_ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    filesystem = fsspec.filesystem("s3", skip_instance_cache=True)
    filesystem.mkdir("media")
    yield filesystem
    sources._filesystem.cache_clear()
    type(filesystem).clear_instance_cache()  # Its clients have this server's port.
    s3_backends.reset()
    server.stop()


def test_a_bucket_is_swept_like_a_folder(shapes, photos, bucket):
    film = made.film(photos / "a.mp4", ("ring", 40), ("cross", 30), rate=1)
    odd = "s3://media/all/café [1] a::b*.png"
    bucket.pipe_file(odd, (photos / "ring.png").read_bytes())
    bucket.pipe_file("media/all/deep/a.mp4", film.read_bytes())
    bucket.pipe_file("media/all/bad.jpg", b"text")
    assert shapes.index("s3://media/all/") == SweepReport(files=2, frames=4, detections=4, failed=1)
    assert shapes.index(["s3://media", odd]) == SweepReport(unchanged=3)
    assert shapes.index(photos) == SweepReport(files=3, frames=1, detections=1)
    assert odd in [hit.path for hit in shapes.search("ring")]
    assert shapes.detect(odd)[0].class_name == "ring"
    assert contact_sheet(shapes.search("cross")).width > 640

    bucket.pipe_file(odd, (photos / "cross.png").read_bytes())
    bucket.rm_file("media/all/deep/a.mp4")
    assert shapes.index("s3://media/all") == SweepReport(files=1, unchanged=1)
    remote = shapes.sql("select path, class from detections where path like 's3:%'").rows
    assert remote == [(odd, "cross")]
    with pytest.raises(SightdbError, match="s3://media/other does not exist"):
        shapes.index("s3://media/other")


def test_keys_with_empty_folder_names_are_listed_and_read(bucket):
    keys = ["/a.jpg", "//b.jpg", "/deep/c.jpg", "all/d.jpg", "all//e.jpg", "all//deep//f.jpg", "only//g.jpg"]
    for key in keys:
        bucket.call_s3("put_object", Bucket="media", Key=key, Body=key.encode())
    found, folders = {}, ["s3://media"]
    for folder in folders:
        for name, is_folder, stamp in sources.remote_entries(folder):
            url = f"{folder}/{name}"
            if is_folder:
                folders.append(url)
            else:
                assert sources.examine(url) == (False, stamp)
                found[url] = sources.open_source(url).read().decode()
    assert found == {f"s3://media/{key}": key for key in keys}


def test_only_404_and_410_mean_that_a_url_is_gone(monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "http", {"retry_wait": 0})

    class AnswersAsNamed(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path != "/hang-up.jpg":
                self.send_error(int(self.path[1:4]))

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), AnswersAsNamed) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}"
        answers = (401, 403, 404, 410, 429, 500, 503, "hang-up")
        assert [answer for answer in answers if sources.is_absent(f"{site}/{answer}.jpg")] == [404, 410]
        with pytest.raises(OSError, match="the server answered 503"):
            sources.open_source(f"{site}/503.jpg")
        server.shutdown()


@pytest.mark.parametrize("padding_bytes", [0, sources._WHOLE_BYTES])
def test_a_remote_video_is_fetched_once(shapes, tmp_path, monkeypatch, padding_bytes):
    film = made.film(tmp_path / "a.mp4", ("ring", 40), ("cross", 30), rate=1)
    content, sent = film.read_bytes() + (8 + padding_bytes).to_bytes(4) + b"free" + bytes(padding_bytes), []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self, body=content):
            self.send_response(200 if len(body) == len(content) else 206)
            self.send_header("Content-Length", len(body))
            self.send_header("ETag", '"1"')
            self.end_headers()

        def do_GET(self):
            first, last = self.headers.get("Range", f"0-{len(content)}").removeprefix("bytes=").split("-")
            self.do_HEAD(body := content[int(first) : int(last) + 1])
            sent.append(len(body))
            self.wfile.write(body)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        report = shapes.index(f"http://127.0.0.1:{server.server_port}/a.mp4")
        server.shutdown()
    assert (report, sum(sent)) == (SweepReport(files=1, frames=3, detections=3), len(content))
    assert shapes.sql("select complete from files").rows == [(True,)]


def test_urls_that_cannot_be_used(shapes, photos):
    with pytest.raises(SightdbError, match="holds a password") as error:
        shapes.index("sftp://me:secret@127.0.0.1/photos")
    assert "secret" not in str(error.value)
    with pytest.raises(SightdbError, match="cannot read nothing:// URLs"):
        shapes.index("nothing://a/b")
    assert shapes.index([f"file://{photos}", photos]).files == 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("path,kind\nclips/1,video\nclips/2,image\n", ["clips/1", "clips/2"]),
        ("path,poster\nday,day.jpg\n", ["day"]),
    ],
)
def test_a_heading_goes_before_what_cells_look_like(tmp_path, text, expected):
    assert [path for path, _ in read(tmp_path, text)] == expected


def test_a_list_may_start_with_folders_that_are_named_like_headings(tmp_path):
    for name in ("photos", "video"):
        (tmp_path / name).mkdir()
    assert read(tmp_path, "./photos\n./video\n", "list.txt") == [("photos", None), ("video", None)]


def test_a_manifest_on_a_share_that_is_away_changes_nothing(shapes, photos, tmp_path):
    (tmp_path / "list.txt").write_text("photos/ring.png\nphotos/cross.png\n")
    shapes.index(tmp_path / "list.txt")
    photos.rename(tmp_path / "away")
    with pytest.raises(SightdbError, match="none of the listed files is there"):
        shapes.index(tmp_path / "list.txt")
    assert (shapes.index([]), shapes.status().detections) == (SweepReport(unreachable=2), 2)

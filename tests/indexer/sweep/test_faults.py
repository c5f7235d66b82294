"""Decoders that hang or crash, a disk that fills, and a database that goes away."""

import ctypes
import os
import subprocess

import psycopg
import pytest

from sightdb import Library, SightdbError, SweepReport
from sightdb.indexer.media.files import Media
from sightdb.indexer.sweep import tasks
from tests import made
from tests.skips import skip_even_in_ci


class Treacherous(Media):
    """Goes wrong in native code, holding the interpreter's lock, as a decoder would."""

    def samples(self, starts, chunk, *others):
        name = os.path.basename(self._file.name)
        if name.startswith("hang") or (name == "late.mp4" and chunk == 1):
            ctypes.PyDLL(None).sleep(600)
        if name.startswith("crash"):
            ctypes.string_at(0)
        return super().samples(starts, chunk, *others)


def test_a_hang_or_a_crash_is_recorded_for_its_file_alone(shapes, photos, monkeypatch):
    for seed, name in enumerate(["crash", "d", "hang", "i"], 1):
        made.scene("ring", seed=seed).save(photos / f"{name}.png")
    made.film(photos / "late.mp4", ("nothing", 70), rate=1)
    monkeypatch.setattr(tasks, "Media", Treacherous)
    report = shapes.index(photos, timeout_s=2)
    assert (report.files, report.detections, report.failed) == (4, 4, 3)
    assert shapes.sql("select error from files where status = 'failed' order by path").rows == [
        ("it crashed the decoder (SIGSEGV)",),
        *[("decoding it made no progress for 2 s",)] * 2,
    ]
    monkeypatch.setattr(tasks, "Media", Media)
    assert shapes.index(photos) == SweepReport(unchanged=7)
    assert shapes.index(photos, retry_failed=True) == SweepReport(3, 2, 2, unchanged=4)
    assert shapes.check() == []


def test_a_crash_takes_no_rows_from_a_file_that_was_indexed(library, database, photos, monkeypatch):
    made.register(database, "ring")
    library.index((photos / "ring.png").rename(photos / "crash.png"))
    made.register(database, "cross")
    monkeypatch.setattr(tasks, "Media", Treacherous)
    assert library.index(photos).failed == 1
    assert len(library.search("ring")) == 1


def test_a_lost_database_stops_the_sweep_clearly(shapes, photos, database_url, server_url):
    name = psycopg.conninfo.conninfo_to_dict(database_url)["dbname"]
    with psycopg.connect(server_url, autocommit=True) as admin:

        def cut_off(done, total):
            if done:
                admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
                admin.execute(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name]
                )

        with pytest.raises(SightdbError, match=r"^(cannot reach Postgres|Postgres failed): "):
            shapes.index(photos, progress=cut_off)
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    assert shapes.index(photos) == SweepReport(files=1, frames=1, detections=1, unchanged=1)


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=200m", "none", disk], capture_output=True
    ).returncode:
        skip_even_in_ci("needs the right to mount a tmpfs")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_stops_the_sweep_clearly(small_disk, photos):
    for seed in range(1, 40):
        made.scene("ring", seed=seed).save(photos / f"{seed}.png")

    def fill(done, total):
        if done:
            with (
                (small_disk / "filler").open("ab", buffering=0) as filler,
                pytest.raises(OSError, match="No space"),
            ):
                [filler.write(bytes(1 << 20)) for _ in range(300)]

    with Library(small_disk / "home", "") as library:
        made.register(library._database, *["ring"] * 20, names=[f"ring {n}" for n in range(20)])
        with pytest.raises(SightdbError, match=r"No space left on device.*free some space"):
            library.index(photos, progress=fill)
        (small_disk / "filler").unlink()
        assert library.index(photos).unchanged > 0
        assert (library.status().detections, library.check()) == (800, [])

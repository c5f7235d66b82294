"""Hosts unlike a desktop: containers, limits on address space, full disks and connection poolers."""

import os
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import psycopg
import pytest

from sightdb import Library, SightdbError
from sightdb.store.bank import loading as bank
from sightdb.store.bank.copies import existing_copies
from sightdb.store.bank.environment import environment
from sightdb.store.postgres import pooling
from sightdb.store.postgres.database import Database
from tests import made, servers

pytestmark = pytest.mark.usefixtures("dask")

OPEN_BANK = """
import os, resource, sys
from pathlib import Path
import numpy as np
from sightdb.store.bank.environment import environment
folder = Path(sys.argv[1])
"""
HOLD_BANK = """
bank = environment(folder)
with bank.write() as writer:
    writer.put("forest-test", {"bytes": np.frombuffer(b"some weights", np.uint8)})
reader = bank.read()
print(os.getpid(), bank.folder.relative_to(folder), flush=True)
sys.stdin.read()
"""


@contextmanager
def holding(folder, prefix=()):
    """Keep a reader open in another process. Yields that process's id, and which copy it was given."""
    command = [*prefix, sys.executable, "-c", OPEN_BANK + HOLD_BANK, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().split()


def test_containers_with_equal_process_ids_get_a_copy_each_and_hand_it_on(tmp_path):
    container = servers.container()
    with holding(tmp_path, container) as first:
        with holding(tmp_path, container) as second:
            assert (first, second) == (["1", "."], ["1", "2"])
        with holding(tmp_path) as third:
            assert third[1] == "2"
            assert environment(tmp_path).folder == tmp_path / "2"  # One namespace shares one copy.


def test_check_sees_damage_in_another_container_s_copy(shapes, database):
    folder = bank.folder_of(database)
    with holding(folder, servers.container()):
        assert shapes.check() == []
        with (folder / "data.mdb").open("r+b") as file:
            file.seek(file.read().index(b"some weights"))
            file.write(b"S")
        assert len(shapes.check()) == 1
        assert shapes.check() == []
        assert existing_copies(folder) == [folder]


def test_the_bank_leaves_room_in_a_39_bit_address_space(tmp_path):
    opened = environment(tmp_path)
    assert opened._lmdb.info()["map_size"] <= 2**39 // 4


def test_a_sweep_runs_under_a_limit_on_address_space(shapes, photos):
    shapes.detect(photos / "ring.png")  # The bank is made by a process without the limit.
    subprocess.run(["prlimit", f"--as={5_000_000 * 1024}", made.PROGRAM, "index", photos], check=True)
    assert shapes.status().detections == 2


def test_a_bank_too_large_for_the_address_space_blames_the_limit(tmp_path):
    environment(tmp_path)
    os.truncate(tmp_path / "data.mdb", 8 << 30)  # Sparse.
    script = OPEN_BANK + "resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30)); environment(folder)"
    result = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert "address space; raise `ulimit -v`" in result.stderr


def test_the_bank_s_path_need_not_be_utf_8(tmp_path):
    opened = environment(tmp_path / os.fsdecode(b"caf\xe9"))
    with opened.write() as writer:
        writer.put("group", {"name": np.arange(3, dtype=np.uint8)})
    assert opened.read().get("group", ["name"])[0].tolist() == [0, 1, 2]


@pytest.mark.parametrize("size", ["4k", "20m"])
def test_a_full_disk_at_start_up_is_named(tmp_path, size):
    script = f'mount -t tmpfs -o size={size} small "$SIGHTDB_HOME" && exec "$0" status'
    command = [*servers.unshare("--mount"), "sh", "-c", script, made.PROGRAM]
    environment = os.environ | {"SIGHTDB_HOME": str(tmp_path)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert f"cannot write in {tmp_path}/postgres: No space left on device" in result.stderr


@pytest.mark.parametrize(
    "settings",
    [
        {"pool_mode": "transaction"},
        {"pool_mode": "transaction", "server_round_robin": 1},
        {"pool_mode": "transaction", "server_reset_query_always": 1},
        {"pool_mode": "session", "server_reset_query": ""},
    ],
    ids=str,
)
def test_a_pooler_that_shares_sessions_is_refused(blank_database_url, tmp_path, settings, monkeypatch):
    monkeypatch.setattr(pooling, "_RELEASE_SECONDS", 0.2)
    with servers.pgbouncer(blank_database_url, **settings) as url:
        with psycopg.connect(url) as first, psycopg.connect(url) as second:  # The pool gets two backends.
            first.execute("SELECT")
            second.execute("SELECT")
        for _ in range(3):
            with pytest.raises(SightdbError, match=r"connection pooler.*pool_mode = session"):
                Library(tmp_path, url)
    with psycopg.connect(blank_database_url) as connection:
        assert connection.execute("SELECT to_regnamespace('sightdb_store')").fetchone() == (None,)


def test_a_pooler_in_session_mode_serves_sweeps(blank_database_url, tmp_path, photos):
    with servers.pgbouncer(blank_database_url, pool_mode="session") as url:
        for shape in ("ring", "cross"):
            with Library(tmp_path / "home", url) as library:
                made.register(library._database, shape)
                assert library.index(photos).detections == 1


def test_connections_give_up_on_a_silent_host_unless_the_url_says_otherwise(database, database_url):
    patient = Database(database.home, f"{database_url} tcp_user_timeout=900000")
    for opened, timeout_ms in ((database, "50000"), (patient, "900000")):
        with opened.connect() as connection:
            assert connection.info.get_parameters()["tcp_user_timeout"] == timeout_ms
    patient.close()

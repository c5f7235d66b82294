import os
import uuid
from pathlib import Path

import psycopg
import pytest
from hypothesis import settings

import sightdb
from sightdb.store.postgres.database import Database
from tests import made

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=25)
settings.load_profile("seeded")

# Tests never touch the database that this names: each makes its own on the same server.
SERVER_URL = os.environ.pop("SIGHTDB_DATABASE_URL", None)
# Tests of what is stored need not wait for Dask to start. Those of Dask itself use the fixture `dask`.
os.environ["SIGHTDB_SCHEDULER"] = "threads"


@pytest.fixture(scope="session", autouse=True)
def private_receipts(tmp_path_factory):
    """Keep the receipts of the tests' exports and pictures out of the user's home."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the reference data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def server_url(tmp_path_factory):
    """An account that may create databases, on the server from the environment or on an embedded one."""
    if SERVER_URL:
        yield SERVER_URL
        return
    database = Database(tmp_path_factory.mktemp("server"), None)
    with database.connect() as connection:
        yield psycopg.conninfo.make_conninfo(host=connection.info.host, user="postgres", dbname="postgres")
    database.close()


@pytest.fixture
def database_url(server_url):
    name = "sightdb_test_" + uuid.uuid4().hex
    with psycopg.connect(server_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} ENCODING 'UTF8' TEMPLATE template0")
        yield psycopg.conninfo.make_conninfo(server_url, dbname=name)
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def dask(monkeypatch):
    """Commands and libraries that are started from now on choose their workers as they do for a user."""
    monkeypatch.delenv("SIGHTDB_SCHEDULER")


@pytest.fixture
def library(tmp_path, database_url, monkeypatch):
    """An empty store, which the command line finds too."""
    monkeypatch.setenv("SIGHTDB_HOME", str(tmp_path / "the home"))
    monkeypatch.setenv("SIGHTDB_DATABASE_URL", database_url)
    with sightdb.Library() as opened:
        yield opened


@pytest.fixture
def database(library):
    return library._database


@pytest.fixture
def shapes(library, database):
    """A store that knows the classes `ring` and `cross`."""
    made.register(database, "ring", "cross")
    return library


@pytest.fixture
def photos(tmp_path):
    """A folder with one picture of each shape."""
    folder = tmp_path / "photos"
    folder.mkdir()
    for shape in ("ring", "cross"):
        made.scene(shape).save(folder / f"{shape}.png")
    return folder

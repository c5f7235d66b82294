import os
import threading
import uuid
from collections import defaultdict
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest
from hypothesis import settings
from psycopg.conninfo import conninfo_to_dict, make_conninfo

import sightdb
from sightdb.indexer.admin import check
from sightdb.indexer.media.isolated import Isolated
from sightdb.indexer.sweep import tasks
from sightdb.store.postgres.database import Database
from tests import made, skips

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=25)
settings.load_profile("seeded")

# Tests never touch the database that this names: each makes its own on the same server.
SERVER_URL = os.environ.pop("SIGHTDB_DATABASE_URL", None)
# Tests of what is stored need not wait for Dask to start. Those of Dask itself use the fixture `dask`.
os.environ["SIGHTDB_SCHEDULER"] = "threads"
# As in the `sightdb` program. Idle BLAS threads spin, which takes a core from the other tests.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_addoption(parser):
    parser.addoption(
        "--fail-skips", action="store_true", help="fail tests that lack a model, program or package"
    )


def pytest_configure(config):
    if config.getoption("--fail-skips"):
        config.pluginmanager.register(skips)


@pytest.fixture(scope="session", autouse=True)
def private_receipts(tmp_path_factory):
    """Keep the receipts of the tests' exports and pictures out of the user's home."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        skips.skip_even_in_ci("needs the reference data in ../shared/data")
    if not (folder / "data").is_dir():
        pytest.skip("../shared has no folder `data`")
    return folder / "data"


@pytest.fixture(scope="session")
def server_url(tmp_path_factory):
    """An account that may create databases, on the server from the environment or on an embedded one."""
    if SERVER_URL:
        yield SERVER_URL
        return
    with closing(Database(tmp_path_factory.mktemp("server"), None)) as database:
        url = make_conninfo(database.address(), user="postgres", dbname="postgres")
        with psycopg.connect(url, autocommit=True) as admin:
            admin.execute("ALTER SYSTEM SET fsync = off")  # Tests that kill a server start their own.
            admin.execute("SELECT pg_reload_conf()")
        yield url


@contextmanager
def copied_database(server_url, template):
    """Yield the URL of a copy of the database so named, and drop it afterwards."""
    name = "sightdb_test_" + uuid.uuid4().hex
    with psycopg.connect(server_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} ENCODING 'UTF8' TEMPLATE {template}")
        try:
            yield make_conninfo(server_url, dbname=name)
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def migrated_template(server_url, tmp_path_factory):
    """The name of a database that holds an empty store. Copying it is quicker than running the migrations."""
    with copied_database(server_url, "template0") as url:
        Database(tmp_path_factory.mktemp("template"), url).close()
        yield conninfo_to_dict(url)["dbname"]


@pytest.fixture
def new_database_url(server_url, migrated_template):
    """A function that returns the URL of another empty store each time."""
    with ExitStack() as stack:

        def create():
            url = stack.enter_context(copied_database(server_url, migrated_template))
            with psycopg.connect(url) as connection:
                connection.execute("UPDATE sightdb_store.identity SET id = gen_random_uuid()")
            return url

        yield create


@pytest.fixture
def database_url(new_database_url):
    """The URL of the store that `library` opens."""
    return new_database_url()


@pytest.fixture
def blank_database_url(server_url):
    """The URL of a database that sightdb has never opened."""
    with copied_database(server_url, "template0") as url:
        yield url


@pytest.fixture(scope="session", autouse=True)
def reused_processes():
    """Keep the processes that decode files and check the bank, as Dask's workers keep their decoders.

    Starting one takes longer than most tests' own work. A test that changes the environment gets new ones.
    """
    by_environment, lock = defaultdict(dict), threading.Lock()

    def borrow():
        thread = threading.current_thread()
        environment = (item for item in os.environ.items() if not item[0].startswith(("SIGHTDB", "PYTEST")))
        with lock:
            borrowers = by_environment[frozenset(environment)]
            held = (decoder for decoder, borrower in borrowers.items() if borrower is thread)
            idle = (decoder for decoder, borrower in borrowers.items() if not borrower.is_alive())
            decoder = next(held, None) or next(idle, None) or Isolated()
            borrowers[decoder] = thread
        return decoder

    def borrow_for_check():
        process = borrow()  # In place of ending, it lets go of the filter bank.
        return SimpleNamespace(make=process.make, call=process.call, close=lambda: process.make(0, object))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tasks, "Isolated", borrow)
        patch.setattr(check, "Isolated", borrow_for_check)
        yield


@pytest.fixture
def dask(monkeypatch):
    """From now on, commands and libraries start their processes as they do for a user."""
    monkeypatch.delenv("SIGHTDB_SCHEDULER")
    for module in (tasks, check):
        monkeypatch.setattr(module, "Isolated", Isolated)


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

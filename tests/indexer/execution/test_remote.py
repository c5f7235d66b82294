"""Sweeps on `dask scheduler` and `dask worker` processes."""

import json
import os
import shutil
import subprocess
import uuid

import pytest
from distributed import Security

from sightdb import Library, SightdbError
from sightdb.detect.settings import Settings
from sightdb.indexer.scoring.job import create_job
from sightdb.indexer.scoring.parallel import JobReference, run_task
from sightdb.store.bank.copies import existing_copies
from sightdb.store.postgres.database import Database
from tests import made, servers
from tests.skips import skip_even_in_ci

pytestmark = pytest.mark.usefixtures("dask")

ROWS = "select path, time_s, class, score, confidence, x0, y0, x1, y1 from detections order by 1, 2, 3, 4"


@pytest.fixture
def media(photos):
    made.film(photos / "a.mp4", ("ring", 40), ("cross", 30), rate=1)
    for seed in range(1, 30):
        made.scene("ring", seed=seed).save(photos / f"{seed}.png")
    return photos


@pytest.fixture
def local_rows(media, tmp_path, new_database_url):
    with Library(tmp_path / "local", new_database_url(), "threads") as local:
        made.register(local._database, "ring", "cross")
        local.index(media)
        rows = local.sql(ROWS).rows
    assert len(rows) == 34
    return rows


def test_workers_join_and_leave_behind_tls(local_rows, shapes, database, media, tmp_path):
    keys, tls = Security.temporary(), "DASK_DISTRIBUTED__COMM__TLS__"
    (tmp_path / "cert").write_text(keys.tls_ca_file)
    (tmp_path / "key").write_text(keys.tls_client_key)
    settings = {f"{tls}CA_FILE": str(tmp_path / "cert"), "DASK_DISTRIBUTED__COMM__DEFAULT_SCHEME": "tls"} | {
        f"{tls}{role}__{part.upper()}": str(tmp_path / part)
        for role in ("CLIENT", "WORKER", "SCHEDULER")
        for part in ("cert", "key")
    }
    with servers.Cluster(tmp_path, environment=settings) as cluster:
        cluster.address = cluster.address.replace("tcp", "tls")
        cluster.start("scheduler")
        env = os.environ | {"SIGHTDB_SCHEDULER": cluster.address}
        refused = made.run("index", media, env=env)
        assert (refused.returncode, "cannot reach the scheduler" in refused.stderr) == (1, True)
        command = [made.PROGRAM, "index", media, "--format", "json"]
        with subprocess.Popen(command, env=env | settings, stdout=subprocess.PIPE) as sweep:
            first = cluster.start("worker", SIGHTDB_DATABASE_URL=database.url)
            servers.wait_until(lambda: shapes.status().frames or sweep.poll() is not None)
            servers.end(first)
            cluster.start("worker")
            assert json.loads(sweep.communicate(timeout=300)[0])["files"] == 32
    assert shapes.sql(ROWS).rows == local_rows
    assert sorted(path.parent.name for path in tmp_path.glob("[wt]*/bank-*")) == ["worker-1", "worker-2"]


def test_compose_s_containers_share_one_store_volume(local_rows, shapes, database, media, tmp_path):
    container, volume = servers.container(), tmp_path / "volume"
    with servers.Cluster(tmp_path) as cluster:
        cluster.environment = {
            "SIGHTDB_HOME": str(volume),
            "SIGHTDB_DATABASE_URL": database.url,
            "SIGHTDB_SCHEDULER": cluster.address,
        }
        for service in ("scheduler", "worker", "worker"):
            cluster.start(service, prefix=container)
        for program, *arguments in (
            servers.SERVICES["migrate"]["command"],
            [*servers.SERVICES["sightdb"]["entrypoint"], "index", media],
            [*servers.SERVICES["sightdb"]["entrypoint"], "check"],
        ):
            command = [*container, made.PROGRAM.with_name(program), *arguments]
            subprocess.run(command, env=os.environ | cluster.environment, check=True, timeout=600)
    assert shapes.sql(ROWS).rows == local_rows
    assert len(existing_copies(volume)) == 3  # Each worker held one while `check` ran.


@pytest.fixture
def namespace():
    """A network namespace, and this machine's address on a private link to it."""
    name, net = f"sdb{uuid.uuid4().hex[:8]}", f"198.18.{os.getpid() % 250}"
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", name], capture_output=True).returncode:
        skip_even_in_ci("needs `ip` and the right to make a network namespace")
    try:
        for command in (
            f"link add {name} type veth peer name inner netns {name}",
            f"address add {net}.1/30 dev {name}",
            f"link set {name} up",
            f"-n {name} address add {net}.2/30 dev inner",
            f"-n {name} link set inner up",
            f"-n {name} link set lo up",
        ):
            subprocess.run(["ip", *command.split()], check=True)
        yield name, f"{net}.1"
    finally:
        subprocess.run(["ip", "netns", "delete", name], check=True)


def test_a_worker_in_its_own_network_gives_the_same_rows(namespace, local_rows, shapes, media, tmp_path):
    with servers.Cluster(tmp_path, namespace[1]) as cluster, Library(scheduler=cluster.address) as remote:
        cluster.start("scheduler")
        cluster.start("worker", prefix=["ip", "netns", "exec", namespace[0]])
        remote.index(media)
    assert shapes.sql(ROWS).rows == local_rows


def test_a_worker_gets_no_password_and_writes_to_no_other_store(shapes, database, tmp_path):
    job = create_job(database, Settings(), None, None)
    guarded = Database(database.home, f"{database.url} password=secret")
    assignment = JobReference.of(guarded, job, is_local=False)
    guarded.close()
    assert "secret" not in repr(assignment)
    with pytest.raises(SightdbError, match="names another store"):
        run_task(assignment._replace(store="other"), print, None)
    with (
        Library(tmp_path / "embedded", "") as embedded,
        pytest.raises(SightdbError, match="SIGHTDB_DATABASE_URL"),
    ):
        JobReference.of(embedded._database, job, is_local=False)


def test_the_compose_file_is_valid_and_guarded(tmp_path):
    known = (tool for tool in (["docker-compose"], ["docker", "compose"]) if shutil.which(tool[0]))
    compose = next(
        (tool for tool in known if not subprocess.run([*tool, "version"], capture_output=True).returncode),
        None,
    )
    if not compose:
        pytest.skip("needs Docker Compose, though no engine")
    command = [*compose, "--file", servers.COMPOSE, "--profile", "command", "config", "--format", "json"]
    env = {"PATH": os.environ["PATH"], "HOME": os.environ.get("HOME", ""), "SIGHTDB_MEDIA": str(tmp_path)}
    assert b"set SIGHTDB_PASSWORD" in subprocess.run(command, env=env, capture_output=True).stderr
    services = json.loads(subprocess.check_output(command, env=env | {"SIGHTDB_PASSWORD": "x"}))["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {
        "127.0.0.1"
    }
    assert {name for name, service in services.items() if "healthcheck" in service} == {
        "postgres",
        "scheduler",
        "worker",
    }

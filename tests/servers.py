"""Postgres, schedulers and workers as plain processes, started by the commands of docker-compose.yml."""

import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest
import yaml

from sightdb.store.postgres import supervisor
from sightdb.store.postgres.embedded import binaries
from tests import made
from tests.skips import skip_even_in_ci

COMPOSE = Path(__file__).parents[1] / "docker-compose.yml"
SERVICES = yaml.safe_load(COMPOSE.read_text())["services"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def end(process):
    """With whatever it has started."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def unshare(*options):
    """The prefix that runs a command in new namespaces. Skips the test where they cannot be made."""
    prefix = ["unshare", *options]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], capture_output=True).returncode:
        skip_even_in_ci("needs `unshare` and the right to make namespaces")
    return prefix


def container():
    """The prefix that gives a command process ids of its own, from 1."""
    return unshare("--pid", "--fork", "--kill-child", "--mount-proc")


@contextmanager
def pgbouncer(database_url, **settings):
    """Yield the URL of a pooler in front of that database."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        pytest.skip("needs pgbouncer")
    with psycopg.connect(database_url) as connection:
        info = connection.info
        target = f"host={info.host} port={info.port} dbname={info.dbname} user={info.user}"
        target += f" password={info.password}" if info.password else ""
    with tempfile.TemporaryDirectory() as folder:
        settings |= {"unix_socket_dir": folder, "listen_port": 6432, "auth_type": "any"}
        lines = ["[databases]", f"pooled = {target}", "[pgbouncer]"]
        config = Path(folder, "pgbouncer.ini")
        config.write_text("\n".join([*lines, *(f"{name} = {value}" for name, value in settings.items()), ""]))
        # Like Postgres, it refuses to run as root.
        command = [*supervisor._account_prefix(config), program, "--quiet", config]
        process = subprocess.Popen(command, start_new_session=True)
        try:
            url = f"postgresql://anyone@:6432/pooled?host={folder}"
            wait_until(lambda: answers(url))
            yield url
        finally:
            end(process)


def answers(url):
    with suppress(psycopg.OperationalError), psycopg.connect(url):
        return True


class Cluster:
    """Each worker has an empty home of its own, unless it is given a SIGHTDB_HOME."""

    def __init__(self, folder, host="127.0.0.1", environment=None):
        self.folder, self.host, self.port, self.started = folder, host, free_port(), []
        self.address, self.environment = f"tcp://{host}:{self.port}", environment or {}

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.started:
            end(process)

    def start(self, service, prefix=(), wait=True, **environment):
        port, home = str(free_port()), self.folder / f"{service}-{len(self.started)}"
        swaps = {"tcp://scheduler:8786": self.address, "8786": str(self.port), "8787": port, "8790": port}

        def here(words):
            program, *rest = words
            rest = [self.host if rest[i - 1] == "--host" else word for i, word in enumerate(rest)]
            rest = [re.sub("|".join(swaps), lambda old: swaps[old[0]], word) for word in rest]
            return [*prefix, made.PROGRAM.with_name(program), *rest]

        variables = {name: value for name, value in os.environ.items() if not name.startswith("SIGHTDB")}
        variables |= {"SIGHTDB_HOME": str(home), "DASK_TEMPORARY_DIRECTORY": f"{home}-dask"}
        with (log := Path(f"{home}.log")).open("w") as output:
            process = subprocess.Popen(
                here(SERVICES[service]["command"]), env=variables | self.environment | environment,
                stdout=output, stderr=output, start_new_session=True,
            )  # fmt: skip
        self.started.append(process)
        if wait:
            # Each health check is a Python process, so polling with them would slow the start.
            wait_until(lambda: re.search(rb"Scheduler at|Start worker at", log.read_bytes()))
            healthcheck = here(SERVICES[service]["healthcheck"]["test"][1:])
            wait_until(lambda: not subprocess.run(healthcheck, capture_output=True).returncode)
        return process


class Postgres:
    """A server whose address stays the same when it is started again."""

    def __init__(self, folder):
        self.data, self.sockets = folder / "data", tempfile.TemporaryDirectory()
        supervisor._create(binaries(), self.data, 2)
        self.url = f"postgresql://sightdb@/sightdb?host={self.sockets.name}"
        self.start()

    def start(self):
        (self.data / "postmaster.pid").unlink(missing_ok=True)
        (Path(self.sockets.name) / ".s.PGSQL.5432.lock").unlink(missing_ok=True)
        command = [binaries() / "postgres", "-D", self.data, "-k", self.sockets.name, "--listen_addresses="]
        command.append("--dynamic_shared_memory_type=mmap")
        self.process = subprocess.Popen(
            supervisor._account_prefix(self.data) + command, stderr=subprocess.DEVNULL
        )
        wait_until(lambda: answers(self.url))

    def stop(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        self.sockets.cleanup()

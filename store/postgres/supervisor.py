"""Runs one embedded Postgres for as long as anyone uses it. `embedded.py` starts this file as a script.

Every client holds a shared lock on `clients.lock`. Once nobody has for a few seconds, the server stops.
This process and Postgres both hold `server.lock`, so that lock is free only when neither is alive.
"""

import fcntl
import os
import pwd
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

IDLE_SECONDS = 3
_POLL_SECONDS = 0.1


def _account_prefix(data: Path) -> list[str]:
    """Postgres refuses to run as root, so root lends it the id of `nobody` and root's own access to files.

    The data stays under a folder that only root can enter, and no permission outside it has to change.
    """
    if os.geteuid() != 0:
        return []
    if not shutil.which("setpriv"):
        sys.exit("as root it needs setpriv, from util-linux; install that or run as an ordinary user")
    nobody = pwd.getpwnam("nobody")
    os.chown(data, nobody.pw_uid, nobody.pw_gid)
    return [
        *("setpriv", f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"),
        *("--securebits=+no_setuid_fixup", "--inh-caps=+dac_override", "--ambient-caps=+dac_override"),
    ]


def _create(binaries: Path, data: Path, server_lock: int) -> None:
    """Make the cluster beside its place and move it there, so that an interrupted start leaves none."""
    fresh = data.with_name("creating")
    shutil.rmtree(fresh, ignore_errors=True)
    fresh.mkdir(0o700)
    prefix = _account_prefix(fresh)
    initdb = [str(binaries / "initdb"), "-D", str(fresh), "-U", "postgres", "-E", "UTF8", "--locale=C"]
    initdb += ["--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
    initdb += ["--auth-local=trust", "--auth-host=reject"]
    # sightdb is no superuser, so that SQL cannot reach the machine's files or programs.
    setup = b"CREATE ROLE sightdb LOGIN\nCREATE DATABASE sightdb OWNER sightdb\n"
    setup += b"CREATE ROLE reader LOGIN IN ROLE pg_read_all_data\n"
    single = [str(binaries / "postgres"), "--single", "-D", str(fresh), "-c", "exit_on_error=on", "postgres"]
    for command, stdin in ((initdb, b""), (single, setup)):
        if subprocess.run(prefix + command, input=stdin, pass_fds=[server_lock]).returncode:
            sys.exit(1)
    rules = fresh / "pg_hba.conf"
    rules.write_text("local all reader scram-sha-256\n" + rules.read_text())
    fresh.rename(data)


def _wait_until_unused(server: subprocess.Popen[bytes], clients: int) -> None:
    """Return holding `clients`, which keeps newcomers waiting until the server has stopped."""
    last_used = time.monotonic()
    while server.poll() is None:
        time.sleep(_POLL_SECONDS)
        try:
            fcntl.flock(clients, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            last_used = time.monotonic()
            continue
        if time.monotonic() - last_used > IDLE_SECONDS:
            return
        fcntl.flock(clients, fcntl.LOCK_UN)


def _usable_memory_bytes() -> int:
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return physical if limit == resource.RLIM_INFINITY else min(physical, limit)


def supervise(binaries: Path, folder: Path, server_lock: int) -> None:
    """Create the cluster if need be, run Postgres, and stop it once it has been idle for IDLE_SECONDS."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    clients = os.open(folder / "clients.lock", os.O_RDWR)
    data = folder / "data"
    if not data.exists():
        _create(binaries, data, server_lock)
    for stale in (data / "postmaster.pid", folder / ".s.PGSQL.5432.lock"):
        stale.unlink(missing_ok=True)  # Its process is gone, but the id may be in use again.
    # A socket's path must be short, and its folder's mode is what keeps other accounts out. Clients that
    # have another /tmp use a second socket, in `folder`. Postgres does without that where the filesystem
    # can hold none.
    with tempfile.TemporaryDirectory(prefix="sightdb-", dir="/tmp") as sockets:
        settings = ["listen_addresses=", "port=5432", "dynamic_shared_memory_type=mmap", "jit=off"]
        settings.append("max_connections=600")  # Each worker holds one, and there is one a core.
        memory_mb = _usable_memory_bytes() >> 20
        settings += [f"shared_buffers={min(memory_mb // 8, 2048)}MB", "work_mem=32MB", "random_page_cost=1.1"]
        # With no replica to serve, a restore and a new index need not be written to the log as well.
        settings += ["max_wal_size=4GB", "wal_level=minimal", "max_wal_senders=0"]
        settings.append(f"unix_socket_directories={sockets},..")
        command = [str(binaries / "postgres"), "-D", str(data), *(f"--{setting}" for setting in settings)]
        with subprocess.Popen(_account_prefix(data) + command, pass_fds=[server_lock]) as server:
            try:
                _wait_until_unused(server, clients)
            finally:
                server.send_signal(signal.SIGINT)


if __name__ == "__main__" and os.fork() == 0:
    supervise(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))

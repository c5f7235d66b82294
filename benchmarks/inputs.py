"""What the benchmarks share: their arguments, and a store that is thrown away."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import httpx

from sightdb import Library
from sightdb.indexer.datasets import read_dataset
from sightdb.indexer.datasets.labelled import Labelled

PROGRAM = str(Path(sys.executable).with_name("sightdb"))


def parser(description: str | None, models: bool = True) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("dataset", type=Path, help="a VOC folder with a test split")
    if models:
        arguments.add_argument("models", type=Path, nargs="+", help="voc-release5 .mat files")
    return arguments


def photos(dataset: Path, split: str = "test") -> list[Labelled]:
    return read_dataset(dataset, split, ()).pictures


@contextmanager
def scratch_home() -> Iterator[Path]:
    """Commands and libraries that are started in this block use it."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as home:
        os.environ.update(SIGHTDB_HOME=home, SIGHTDB_DATABASE_URL="")
        yield Path(home)


@contextmanager
def scratch_library() -> Iterator[Library]:
    with scratch_home(), Library() as library:
        yield library


def wait_until_stopped(home: Path) -> None:
    """Wait for a store's embedded server to stop, which it does a few seconds after its last use."""
    while (home / "postgres" / "data" / "postmaster.pid").exists():
        time.sleep(0.1)


def run_command(*command: str | Path) -> None:
    subprocess.run([PROGRAM, *command], check=True, capture_output=True)


def timed_command(*command: str | Path) -> float:
    """Seconds by the clock for a whole `sightdb` process."""
    start = time.perf_counter()
    run_command(*command)
    return time.perf_counter() - start


class Spent(NamedTuple):
    seconds: float
    cpu_seconds: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.cpu_seconds:.2f} CPU s"


def spent_on_command(*command: str | Path) -> Spent:
    """The clock and CPU time of a whole `sightdb` process and its workers, without Postgres's."""
    before = sum(os.times()[:4])
    return Spent(timed_command(*command), sum(os.times()[:4]) - before)


@contextmanager
def served() -> Iterator[httpx.Client]:
    """A client of `sightdb serve`, which runs for as long as the block."""
    with subprocess.Popen([PROGRAM, "serve", "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            base, token = server.stdout.readline().strip().split("/?token=")
            headers = {"authorization": f"Bearer {token}"}
            with httpx.Client(base_url=base, headers=headers, timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.terminate()

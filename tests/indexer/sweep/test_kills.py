"""`kill -9` at seeded moments, while a sweep, `class add` and compaction all run.

KILL_ROUNDS sets the rounds for each kind of store.
"""

import itertools
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import psutil
import pytest

from sightdb import Library, NewClass, Recipe, Settings
from sightdb.indexer.scoring.job import create_job
from sightdb.indexer.scoring.scorer import Scorer
from tests import made, servers

pytestmark = pytest.mark.usefixtures("dask")

ROUNDS = int(os.environ.get("KILL_ROUNDS", 2))
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
ROWS = """
    select path, time_s, end_s, class, score, confidence, x0, y0, x1, y1
    from frames left join (select frame_id, class, score, confidence, x0, y0, x1, y1 from detections) d
    using (frame_id) order by 1, 2, 4, 5, 7, 8
"""


def compact_for_ever():
    with Library() as library:
        for name in (f"spare {os.getpid()} {number}" for number in itertools.count()):
            made.register(library._database, "cross", names=[name])
            job = create_job(library._database, Settings(), None, None)
            Scorer.open(library._database, job)
            library.remove_classes(name)


def index(media):
    return [made.PROGRAM, "index", media, "--min-confidence", "0.2", "--workers", "2"]


def add(number, examples):
    return [made.PROGRAM, "class", "add", f"ring {number}", "--images", examples, "--seed", str(number)]


def add_here(library, number, examples):
    """Do what the command `add` does, without starting a process."""
    library.add_classes(NewClass(f"ring {number}", examples), recipe=Recipe(seed=number))


class Embedded:
    """The scheduler is part of the client."""

    victims = ("client", "postgres", "worker")

    def __init__(self, folder, stack):
        self.home = folder / "home"
        self.environment = {"SIGHTDB_HOME": str(self.home), "SIGHTDB_DATABASE_URL": ""}

    def kill(self, victim, sweep):
        if victim == "postgres":
            os.kill(int((self.home / "postgres/data/postmaster.pid").read_text().split()[0]), signal.SIGKILL)
        else:
            next(iter(self.workers(sweep)), sweep).kill()

    def workers(self, parent):
        children = psutil.Process(parent.pid).children() if parent.poll() is None else []
        return [
            child
            for child in children
            if child.status() != "zombie" and "spawn_main" in " ".join(child.cmdline())
        ]


class Served(Embedded):
    victims = ("scheduler", "worker", "postgres", "client")

    def __init__(self, folder, stack):
        super().__init__(folder, stack)
        self.postgres = servers.Postgres(folder)
        self.cluster = stack.enter_context(servers.Cluster(folder))
        stack.callback(self.postgres.stop)
        self.environment |= {
            "SIGHTDB_DATABASE_URL": self.postgres.url,
            "SIGHTDB_SCHEDULER": self.cluster.address,
        }
        self.start_cluster()

    def start_cluster(self):
        self.scheduler = self.cluster.start("scheduler")
        self.nannies = [self.cluster.start("worker", wait=last) for last in (False, True)]

    def kill(self, victim, sweep):
        if victim == "worker":
            self.workers(self.nannies[0])[0].kill()
        elif victim == "scheduler":
            self.scheduler.kill()
            sweep.wait(120)
            self.cluster.__exit__()
            self.start_cluster()
        else:
            backends = psutil.Process(self.postgres.process.pid).children()
            self.postgres.process.kill()
            self.postgres.process.wait()
            servers.wait_until(lambda: not any(map(_runs, backends)))
            self.postgres.start()


def _runs(process):
    try:
        return process.status() != "zombie"
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("kind", [Embedded, Served])
def test_killed_work_resumes_to_the_same_rows(kind, photos, database_url, tmp_path, monkeypatch):
    rng = random.Random(kind.__name__)
    examples = made.box_table(tmp_path / "rings", {"ring": 4})
    with ExitStack() as stack:
        store = kind(tmp_path, stack)
        for name, value in store.environment.items():
            monkeypatch.setenv(name, value)
        library = stack.enter_context(Library())
        made.register(library._database, "ring", "cross")
        for number, victim in zip(range(ROUNDS), itertools.cycle(store.victims)):
            made.film(photos / f"{number}.mp4", ("ring", 20 + number), ("cross", 50), rate=1, gop=5)
            for seed in range(40 if number == 0 else 4):
                made.scene("ring", size=(480, 360), seed=100 * number + seed).save(
                    photos / f"{number}-{seed}.jpg"
                )
            frames = library.status().frames
            sweep = subprocess.Popen(index(photos), **QUIET)
            compaction = subprocess.Popen([sys.executable, "-m", __name__], **QUIET)
            stack.callback(servers.end, compaction)
            servers.wait_until(lambda: library.status().frames > frames or sweep.poll() is not None)  # noqa: B023
            adding = subprocess.Popen(add(number, examples), **QUIET)
            time.sleep(rng.uniform(0, 2))
            running = [process.poll() is None for process in (sweep, adding, compaction)]
            if victim == "client":
                sweep.kill()
                adding.kill()
            else:
                store.kill(victim, sweep)
            compaction.kill()
            said = [process.communicate(timeout=300)[1] for process in (sweep, adding)]
            print(number, victim, running, sweep.returncode, adding.returncode, said[0].splitlines()[-1:])
            assert "Traceback" not in "".join(said), said
            if spares := [info.name for info in library.find_classes("spare")]:
                library.remove_classes(spares)
            if f"ring {number}" not in [info.name for info in library.classes()]:
                add_here(library, number, examples)
        library.index(photos, min_confidence=0.2)
        rows, findings = library.sql(ROWS).rows, library.check()
        assert library.sql("select distinct status, complete from files").rows == [("indexed", True)]

    with Library(tmp_path / "undisturbed", database_url, "threads") as calm:
        made.register(calm._database, "ring", "cross")
        for number in range(ROUNDS):
            add_here(calm, number, examples)
        calm.index(photos, min_confidence=0.2)
        assert (rows, findings) == (calm.sql(ROWS).rows, [])
        assert len({row[3] for row in rows} - {None}) == ROUNDS + 2


if __name__ == "__main__":
    compact_for_ever()

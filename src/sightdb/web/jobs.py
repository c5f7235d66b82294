"""Runs long work beside the server, and keeps its progress and outcome for any page to show."""

import logging
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from sightdb import SightdbError
from sightdb.results import Progress
from sightdb.web.notices import collecting
from sightdb.web.wording import for_page

log = logging.getLogger(__name__)

type Work = Callable[[Progress], Any]
type Kind = Literal["sweep", "train", "refine", "vocabulary"]

_MAX_ENDED = 20


@dataclass
class Job:
    """A piece of long work. `name` is its class, if it has one, and `result` is what the library returned."""

    job_id: str
    kind: Kind
    name: str | None
    state: Literal["running", "done", "failed"] = "running"
    done: float = 0
    total: int = 0
    notices: list[str] = field(default_factory=list)
    result: Any = None
    error: str | None = None

    def advance(self, done: float, total: int) -> None:
        """Note the work done so far, and its total."""
        self.done, self.total = done, total


class Jobs:
    """The jobs that are running, and the latest that have ended. They last as long as the server."""

    def __init__(self) -> None:
        self._jobs, self._lock = list[Job](), threading.Lock()

    def start(self, kind: Kind, name: str | None, work: Work) -> Job:
        """Start work on a thread. One sweep runs at a time, and one other job for each class.

        It supersedes the ended jobs of its class, and a sweep for all classes supersedes them all.
        """
        job = Job(secrets.token_hex(8), kind, name)
        with self._lock:
            running = [other for other in self._jobs if other.state == "running"]
            if kind == "sweep" and any(other.kind == "sweep" for other in running):
                raise SightdbError("a sweep that this page started is still running")
            if kind != "sweep" and any(other.kind != "sweep" and other.name == name for other in running):
                raise SightdbError(f"{repr(name) if name else 'the vocabulary'} is still being worked on")
            is_for_all = kind == "sweep" and name is None
            ended = [
                other for other in self._jobs if not (other in running or other.name == name or is_for_all)
            ]
            self._jobs = [*ended[-_MAX_ENDED:], *running, job]
        threading.Thread(target=_run, args=(job, work), daemon=True).start()
        return job

    def listed(self) -> list[Job]:
        """Return the jobs that have not been dismissed."""
        return self._jobs

    def dismiss(self, job_id: str) -> None:
        """Forget a job, unless it is still running."""
        with self._lock:
            self._jobs = [job for job in self._jobs if job.job_id != job_id or job.state == "running"]


def _run(job: Job, work: Work) -> None:
    try:
        with collecting(job.notices):
            job.result = work(job.advance)
    except (SightdbError, OSError) as error:
        job.error = for_page(str(error))
    except Exception:
        log.exception("A job of the page failed.")
        job.error = "sightdb met a fault of its own; the server's output has the details"
    job.state = "failed" if job.error else "done"

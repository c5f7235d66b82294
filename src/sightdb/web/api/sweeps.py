"""The routes that start sweeps, and report on them and on other long jobs."""

from typing import Annotated

from fastapi import APIRouter, Query
from starlette.responses import Response

from sightdb import Library
from sightdb.web.api.parameters import Named
from sightdb.web.jobs import Jobs
from sightdb.web.responses import json_response
from sightdb.web.wording import for_page

_LATEST = 50


def add_routes(api: APIRouter, library: Library, jobs: Jobs) -> None:
    """Add the routes."""

    @api.post("/sweeps")
    def sweep() -> Response:
        """Start a job that sweeps all known files for all classes, each file with its settings."""
        return json_response(jobs.start("sweep", None, lambda step: library.index(progress=step)), 202)

    @api.post("/class/sweep")
    def sweep_class(body: Named) -> Response:
        """Start a job that sweeps all known files for one class."""
        name = library.classes(body.name)[0].name
        job = jobs.start("sweep", name, lambda step: library.index(classes=name, progress=step))
        return json_response(job, 202)

    @api.get("/sweeps")
    def sweeps() -> Response:
        """Return the latest sweeps, whoever started them, with their progress."""
        return json_response([_reworded(vars(sweep)) for sweep in library.sweeps(limit=_LATEST)])

    @api.get("/failures")
    def failures(
        limit: Annotated[int, Query(ge=1, le=1000)] = 200, offset: Annotated[int, Query(ge=0, lt=2**31)] = 0
    ) -> Response:
        """Return the files that could not be indexed."""
        listed = library.failures(limit=limit, offset=offset)
        return json_response([_reworded(vars(failure)) for failure in listed])

    @api.get("/status")
    def status() -> Response:
        """Return totals, collections, and the latest sweeps and failures."""
        return json_response(library.status(latest=_LATEST))

    @api.get("/jobs")
    def listed_jobs() -> Response:
        """Return the jobs that are running, and those that have ended and were not dismissed."""
        return json_response(jobs.listed())

    @api.delete("/jobs/{job_id}")
    def dismiss(job_id: str) -> Response:
        """Forget a job that has ended."""
        jobs.dismiss(job_id)
        return json_response({})


def _reworded(fields: dict[str, str | None]) -> dict[str, str | None]:
    return fields | {"error": fields["error"] and for_page(fields["error"])}

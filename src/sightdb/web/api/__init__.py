"""The routes of the JSON interface. Their docstrings appear in /api/openapi.json."""

from fastapi import APIRouter

from sightdb import Library
from sightdb.web.api import classes, frames, marks, search, sweeps
from sightdb.web.jobs import Jobs


def routes(library: Library) -> APIRouter:
    """Return the router for /api."""
    api, jobs = APIRouter(prefix="/api"), Jobs()
    search.add_routes(api, library)
    frames.add_routes(api, library)
    marks.add_routes(api, library)
    classes.add_routes(api, library, jobs)
    sweeps.add_routes(api, library, jobs)
    return api

"""The command line. Commands parse, call the public API and print."""

import gc
import logging
import os
import sys
import warnings

import click

from sightdb import QueryError, SightdbError
from sightdb.cli import classes, entities, forests, queries, scoring, serving, tags, tracks, upkeep
from sightdb.cli.output import printable, width


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100, "show_default": True}
)
@click.version_option(package_name="sightdb")
def main() -> None:
    """Turn photos and videos into a database of the objects in them.

    \b
      sightdb index ~/Pictures
      sightdb search bicycle --sheet bicycles.png
      sightdb class add raccoon --images raccoons/

    The store lives in SIGHTDB_HOME, by default your user data folder. Set SIGHTDB_DATABASE_URL to use a
    Postgres server instead of the embedded one, and SIGHTDB_SCHEDULER to sweep on a Dask cluster.
    """


for commands in (
    (classes.group, classes.train, entities.group, forests.group, serving.serve),
    (scoring.detect, scoring.index, scoring.evaluate, tags.tags, tracks.tracks),
    (queries.search, queries.export, queries.sql, queries.psql, queries.listen),
    (upkeep.status, upkeep.check, upkeep.prune, upkeep.windows, upkeep.backup, upkeep.restore),
):
    for command in commands:
        main.add_command(command)


class _ToStderr(logging.Handler):
    """Looks stderr up each time, since a progress bar replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


def run() -> None:
    """Run the `sightdb` program, and print expected errors without a traceback."""
    # Start-up is mostly imports: collecting garbage among them, or at exit, only costs time.
    gc.set_threshold(200_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Nothing here needs its pool of threads.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    warnings.filterwarnings("ignore", module=r"PIL\.")  # Odd metadata is no news to a user.
    log = logging.getLogger("sightdb")
    log.setLevel(logging.INFO)
    log.addHandler(_ToStderr())
    try:
        main()
    except QueryError as error:
        before = error.query[: error.position][-60:]
        after = error.query[error.position :][:40]
        pointer = " " * width(printable(before)) + "^"
        sys.exit(f"  {printable(before + after)}\n  {pointer}\nError: {printable(error.cause)}")
    except SightdbError as error:
        sys.exit(f"Error: {printable(str(error))}")
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        sys.exit(printable(f"Error: {cause}"))
    finally:
        gc.freeze()

"""Generates a store for timing searches of embeddings, from the real views of a swept store.

A frame has one to three views. Each is the real views' mean, plus 0.8 of one real view's difference from that
mean, plus or minus 0.3 of four others', at the real length. So the spread in each direction stays that of
real pictures, and each real view gets many neighbours that are hard to tell apart. A view's log-sum-exps are
the same blend of the real ones. Frames have no detections.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array
from sqlalchemy import Connection

from benchmarks.made_up_store import add_frames
from sightdb import Library
from sightdb.detect.arrays import Records
from sightdb.store.admin.backup import bulk_load
from sightdb.store.admin.vacuum import vacuum_after_writes
from sightdb.store.catalog.views import StoredViews, stored_views
from sightdb.store.postgres.expressions import fetch_ids, raw
from sightdb.store.postgres.schema import SCHEMA, checkpoint
from sightdb.store.search.filters import FileFilter

_WEIGHTS = np.array([0.8, 0.3, -0.3, 0.3, -0.3], np.float32)
_BATCH = 2000


def views_of(connection: Connection) -> StoredViews:
    stored = stored_views(connection)
    assert stored, "the store has no embeddings"
    return stored


class _Blender:
    def __init__(self, real: Records) -> None:
        embeddings = real["cells"] * real["gain"][:, None]
        numbers = np.column_stack([embeddings, real["reference"], real["everyday"]])
        self._real, self._mean = real, numbers.mean(axis=0)
        self._differences, self._length = numbers - self._mean, np.linalg.norm(embeddings, axis=1).mean()

    def views(self, rng: np.random.Generator, count: int) -> Records:
        sources = rng.integers(len(self._real), size=(count, len(_WEIGHTS)))
        rows = np.tile(_WEIGHTS, count), sources.ravel(), np.arange(count + 1) * len(_WEIGHTS)
        numbers = csr_array(rows, (count, len(self._real))) @ self._differences + self._mean
        views, embeddings = self._real[sources[:, 0]], numbers[:, :-2]
        views["reference"], views["everyday"] = numbers[:, -2:].T
        steps = np.maximum(embeddings.max(axis=1), -embeddings.min(axis=1)) / 127
        views["gain"] = steps * self._length / np.sqrt(np.einsum("ij,ij->i", embeddings, embeddings))
        views["cells"] = np.rint(embeddings / steps[:, None])
        return views


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("swept", type=Path, help="a store that has embeddings")
    options.add_argument("home", type=Path, help="a new folder")
    options.add_argument("--frames", type=int, default=1_000_000)
    arguments, rng = options.parse_args(), np.random.default_rng(0)
    with Library(arguments.swept, "") as library, library._database.read_snapshot() as connection:
        stored = views_of(connection)
        _, real = stored.of_frames(connection, fetch_ids(connection, FileFilter().frames))
    blender, total = _Blender(real), 0
    with Library(arguments.home, "") as library:
        with library._database.transaction() as connection, bulk_load(raw(connection)):
            add_frames(connection, arguments.frames)
            connection.execute(checkpoint.update().values(naming=stored.model.as_json()))
            for ids in np.array_split(np.arange(1, arguments.frames + 1), arguments.frames // _BATCH + 1):
                ends = rng.integers(1, 4, len(ids)).cumsum()
                data, size = blender.views(rng, ends[-1]).tobytes(), real.itemsize
                with (
                    raw(connection)
                    .cursor()
                    .copy(f"COPY {SCHEMA}.frame_views FROM STDIN (FORMAT BINARY)") as copy
                ):
                    copy.set_types(["int8", "int4", "bytea"])
                    for frame, start, end in zip(ids.tolist(), [0, *ends], ends, strict=False):
                        copy.write_row((frame, 1, data[start * size : end * size]))
                total += ends[-1]
        with library._database.session() as session:
            vacuum_after_writes(session, arguments.frames)
    print(f"{arguments.frames:,} frames have {total:,} views, blended from {len(real):,} real ones")


if __name__ == "__main__":
    main()

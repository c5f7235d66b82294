"""Adds to a made-up store as workers would, searching meanwhile; then exports, and removes classes."""

import argparse
import math
import multiprocessing
import os
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.made_up_store import A_FRAME, CLASSES, SIZE, made_up, zipf
from sightdb import STARTER_PACK, Library
from sightdb.indexer.formats.packs import read_pack
from sightdb.store.catalog import registry
from sightdb.store.results.contents import Content
from sightdb.store.results.coverage import Scope
from sightdb.store.results.files import WalkedFile
from sightdb.store.results.writing import ScoredChunk, ScoredFrame, write

_PHOTOS_A_BATCH = 64


def add_photos(home: Path, a_frame: int, detections: int) -> float:
    """Return the detections written a second."""
    rng = np.random.default_rng()
    scope = Scope(1, f"{{[1,{CLASSES + 1})}}", None)
    written = 0
    with Library(home, "") as library:
        start = time.perf_counter()
        for _ in range(math.ceil(detections / a_frame / _PHOTOS_A_BATCH)):
            folder = uuid.uuid4().hex
            found = made_up(rng, _PHOTOS_A_BATCH * a_frame).reshape(-1, a_frame)
            scored = [
                ScoredChunk(Content(rng.bytes(32), None), 0, scope, [ScoredFrame(None, None, SIZE, records)])
                for records in found
            ]
            filed = [
                (WalkedFile(f"/new/{folder}/{n}.jpg", "stamp"), chunk.content)
                for n, chunk in enumerate(scored)
            ]
            with library._database.transaction() as connection:
                written += write(connection, filed, scored, None)[1]
        return written / (time.perf_counter() - start)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("home", type=Path, help="a store that benchmarks.made_up_store built; it is changed")
    options.add_argument("--detections", type=int, default=384_000, help="for each writer to add")
    arguments = options.parse_args()
    home, rng = arguments.home, np.random.default_rng(0)
    with (
        Library(home, "") as library,
        ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as processes,
    ):
        for a_frame in (A_FRAME, 58):
            writers = [processes.submit(add_photos, home, a_frame, arguments.detections) for _ in range(2)]
            spent = []
            while not spent or not all(writer.done() for writer in writers):
                start = time.perf_counter()
                library.search(f"c{zipf(rng, 1)[0]}", limit=50)
                spent.append(1000 * (time.perf_counter() - start))
                time.sleep(0.2)
            rate, p95 = sum(writer.result() for writer in writers), np.percentile(spent, 95)
            print(f"{a_frame} a frame: two writers {rate:,.0f}/s; searches meanwhile, p95 {p95:.0f} ms")
        for form in ("csv", "parquet", "coco"):
            with open(os.devnull, "wb") as nowhere:
                start = time.perf_counter()
                count = library.export(nowhere, form=form, path="/new", complete=True)
            print(f"export as {form}: {count / (time.perf_counter() - start):,.0f} a second")
        for name in ("c50000", "c500", "c5"):
            rows, start = library.count_detections(name), time.perf_counter()
            with library._database.transaction() as connection:
                registry.register(connection, [read_pack(STARTER_PACK)[0]._replace(name=name)], replace=True)
            middle = time.perf_counter()
            library.remove_classes(name)
            print(
                f"{rows:,} rows: replace {middle - start:.3f} s, remove {time.perf_counter() - middle:.3f} s"
            )


if __name__ == "__main__":
    main()

"""A default sweep of the starter classes among a large store's stand-ins: its rows, its size and its time.

The starter pack came last in that store. A second store gets it first, and a third gets nothing else.
"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.footprint import measure
from benchmarks.inputs import PROGRAM, photos
from benchmarks.searches import REAL, store_parser
from benchmarks.stand_ins import PREFIX
from sightdb import STARTER_PACK, Library

_ROWS = """
    select path, class, score, confidence, x0, y0, x1, y1 from detections
    where path like '{}/%' order by 1, 2, 3
"""
_BYTES = """
    select sum(pg_total_relation_size('sightdb_store.' || name))::int8
    from unnest('{content,file,frame,file_frame,coverage,detection,class_tally}'::text[]) name
"""


def swept(label: str, home: Path, folder: Path) -> list[tuple]:
    """Sweep the folder with a whole `sightdb index` process, and return the starter classes' rows."""
    count = len(os.listdir(folder))
    os.environ.update(SIGHTDB_HOME=str(home), SIGHTDB_DATABASE_URL="")
    with Library() as library:
        library.detect(next(folder.iterdir()))  # Brings the bank up to date.
        ((before,),) = library.sql(_BYTES).rows
        spent = measure([PROGRAM, "index", str(folder)], every_seconds=3)
        ((after,),), rows = library.sql(_BYTES).rows, library.sql(_ROWS.format(folder)).rows
        size = f"{len(rows) / count:.0f} rows and {(after - before) / count / 1000:.0f} KB a photo"
        print(f"{label}, {library.status().classes:,} classes: {size}; {spent}", flush=True)
    return [row for row in rows if row[1] in REAL]


def main() -> None:
    options = store_parser(__doc__)
    options.add_argument("--photos", type=int, default=20)
    arguments = options.parse_args()
    with TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        scratch = Path(temporary)
        (folder := scratch / "photos").mkdir()
        # With a few more bytes, the photos are new to the large store.
        for entry in photos(arguments.dataset)[: arguments.photos]:
            (folder / entry.path.name).write_bytes(entry.path.read_bytes() + scratch.name.encode())
        alone = swept("Alone", scratch / "alone", folder)
        last = swept("Starter pack last", arguments.home.resolve(), folder)
        with Library(arguments.home, "") as large, Library(scratch / "first", "") as other:
            large.export_classes(scratch / "all.pack", [info.name for info in large.find_classes(PREFIX)])
            other.import_classes(STARTER_PACK)
            other.import_classes(scratch / "all.pack")
        first = swept("Starter pack first", scratch / "first", folder)
        print(f"The starter classes' {len(alone):,} rows are the same in all three: {alone == last == first}")


if __name__ == "__main__":
    main()

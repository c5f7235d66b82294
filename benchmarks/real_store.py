"""Registers WordNet and Open Images in a store, sweeps some photos, and draws a sample of their tags.

Run it again to resume. The sheets are for judging: each tile has one tag, with its best box.
"""

import random
import time
from pathlib import Path

from benchmarks.inputs import parser, photos
from sightdb import Detection, Hit, Library, contact_sheet

_TILES_A_SHEET = 20
_BEST_BOX = """
    select score, confidence, x0, y0, x1, y1 from detections
    where path = %s and class = %s order by 2 desc limit 1
"""
_BYTES_A_FRAME = """
    select sum(pg_total_relation_size('sightdb_store.' || name)) / (select count(*) from sightdb_store.frame)
    from unnest(array['detection', 'kept_windows', 'frame_views']) name
"""
_ROWS_A_FRAME = """
    select count(*) / %s::float, count(*) filter (where confidence >= 0.5) / %s::float from detections
    where path = any(%s)
"""


def draw_tags(library: Library, paths: list[str], count: int, folder: Path) -> None:
    tags = [tag for path in paths for tag in library.tags(path)]
    print(f"{len(tags) / len(paths):.2f} tags a photo")
    tiles = []
    for number, tag in enumerate(random.Random(0).sample(tags, min(count, len(tags)))):
        ((score, confidence, *box),) = library.sql(_BEST_BOX, [tag.path, tag.class_name]).rows
        label = Detection(tag.path, f"{number}. {tag.name}", score, confidence, (*box,))
        print(number, Path(tag.path).name, tag.name, tag.role, f"{confidence:.2f}", sep="\t")
        tiles.append(Hit(tag.path, None, confidence, [label], None, None, 0, (0, 0)))
    for first in range(0, len(tiles), _TILES_A_SHEET):
        contact_sheet(tiles[first : first + _TILES_A_SHEET]).save(folder / f"tags-{first:03}.png")


def main() -> None:
    options = parser(__doc__, models=False)
    options.add_argument("home", type=Path, help="the store's folder, which also gets the sheets")
    options.add_argument("entities", type=Path, nargs="+", help="WordNet's folder, and Open Images' list")
    options.add_argument("--split", default="test")
    options.add_argument("--photos", type=int, default=100)
    options.add_argument("--tags", type=int, default=200)
    arguments = options.parse_args()
    paths = [
        str(entry.path.resolve()) for entry in photos(arguments.dataset, arguments.split)[: arguments.photos]
    ]
    with Library(arguments.home, "") as library:
        for path in arguments.entities:
            library.load_entities(path)
        start, report = time.perf_counter(), library.add_entities()
        seconds, silent = time.perf_counter() - start, [*report.withheld.values()].count("never")
        print(f"{len(report.classes):,} classes added in {seconds:.0f} s; {silent:,} never fire")
        library.index(paths)
        ((rows, confident),) = library.sql(_ROWS_A_FRAME, [len(paths), len(paths), paths]).rows
        ((size,),) = library.sql(_BYTES_A_FRAME).rows
        print(f"{rows:.0f} rows a photo, {confident:.1f} from 0.5; {size:,.0f} bytes a frame in the store")
        draw_tags(library, paths, arguments.tags, arguments.home)


if __name__ == "__main__":
    main()

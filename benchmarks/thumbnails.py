"""What enlarging is worth: the starter pack's mAP on photos that were first shrunk to the area of 320x180."""

import io
import time

from PIL import Image

from benchmarks.inputs import parser, photos, scratch_library
from sightdb import Settings
from sightdb.indexer.evaluation.matching import PictureDetections, rank
from sightdb.indexer.media.pictures import Picture, decode_upright, read_picture
from sightdb.indexer.scoring.job import create_job
from sightdb.indexer.scoring.scorer import Scorer
from sightdb.store.catalog import classes as catalog


def thumbnail(picture: Picture) -> Picture:
    """Through JPEG. It keeps the original's size, so that boxes compare with the labels."""
    Image.fromarray(picture.pixels).save(file := io.BytesIO(), "JPEG", quality=85)
    return Picture(decode_upright(Image.open(file), 320 * 180).pixels, picture.size)


def main() -> None:
    options = parser(__doc__, models=False)
    options.add_argument("--split", default="test")
    options.add_argument("--photos", type=int, default=1000)
    options.add_argument("--min-pixels", type=int, nargs="+", default=[0, Settings().min_pixels])
    arguments = options.parse_args()
    entries = photos(arguments.dataset, arguments.split)[: arguments.photos]
    small = [thumbnail(read_picture(entry.path, 320 * 180)) for entry in entries]
    with scratch_library() as library:
        for least in arguments.min_pixels:
            job = create_job(library._database, Settings(min_pixels=least), None, None)
            scorer, start = Scorer.open(library._database, job), time.thread_time()
            found = [
                PictureDetections(picture.size, own["class_id"], own["score"], own["box"])
                for picture in small
                for own in [scorer.score(picture)]
            ]
            seconds = (time.thread_time() - start) / len(small)
            with library._database.transaction() as connection:
                names = catalog.class_names(connection, job.versions["class_id"])
            aps = [own.score(own.matches["score"]).ap for own in rank(entries, found, names, True).values()]
            print(f"--min-pixels {least}: mAP {sum(aps) / len(aps):.3f}, {seconds * 1000:.0f} CPU ms each")


if __name__ == "__main__":
    main()

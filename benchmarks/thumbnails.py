"""What enlarging is worth: the starter pack's mAP on photos that were first shrunk to the area of 320x180."""

import io
import time

from PIL import Image

from benchmarks.inputs import parser, photos, scratch_library
from benchmarks.searches import mean_ap, open_scorer
from sightdb import Settings
from sightdb.indexer.evaluation.matching import PictureDetections
from sightdb.indexer.media.pictures import Picture, decode_upright, read_picture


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
        for min_pixels in arguments.min_pixels:
            scorer, start = open_scorer(library, Settings(min_pixels=min_pixels)), time.thread_time()
            found = [PictureDetections.of(picture.size, scorer.score(picture)) for picture in small]
            spent_ms = 1000 * (time.thread_time() - start) / len(small)
            accuracy = mean_ap(library, scorer, entries, found)
            print(f"--min-pixels {min_pixels}: mAP {accuracy:.3f}, {spent_ms:.0f} CPU ms each")


if __name__ == "__main__":
    main()

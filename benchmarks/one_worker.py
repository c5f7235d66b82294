"""A whole `sightdb index` of photos with one worker and imported models, as a ratio to B."""

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.baseline import baseline_seconds, instructions
from benchmarks.footprint import measure
from benchmarks.inputs import PROGRAM, parser, photos, scratch_library
from benchmarks.searches import read_photo

_BASELINE_PHOTOS = 10


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--photos", type=int, default=1000)
    arguments = options.parse_args()
    paths = [entry.path for entry in photos(arguments.dataset)[: arguments.photos]]
    with scratch_library() as library, threadpool_limits(1):
        filters = 2 * sum(info.parts for info in library.import_classes(arguments.models))
        library.detect(paths[0])  # Builds the bank, and compiles.
        (listed := library.home / "list.txt").write_text("\n".join(map(str, paths)))
        spent = measure([PROGRAM, "index", str(listed), "--workers", "1"], quiet=True)
        ((rows,),) = library.sql("SELECT count(*) FROM detections").rows
        sample = paths[:: max(1, len(paths) // _BASELINE_PHOTOS)]
        baseline = np.mean([baseline_seconds(read_photo(path).pixels, filters) for path in sample])
    print(
        f"{len(paths)} photos, {filters} part filters, {rows / len(paths):.0f} rows a photo; {instructions()}"
    )
    print(f"index: {spent}; B is {baseline:.3f} s, so B/{baseline * len(paths) / spent.cpu_seconds:.1f}")


if __name__ == "__main__":
    main()

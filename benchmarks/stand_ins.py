"""Stand-in classes: random crops of the objects in training photos, for the quick trainer."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.inputs import photos
from sightdb import Library, NewClass
from sightdb.detect.geometry import areas

PREFIX = "stand-in "
_LEAST_AREA_PX, _MOST_ASPECT = 5000, 3


def first_stand_ins(library: Library, most: int) -> list[str]:
    """Return the names of a store's first stand-ins."""
    ((count,),) = library.sql(f"select count(*) from classes where name like '{PREFIX}%'").rows
    return [f"{PREFIX}{number}" for number in range(min(most, count))]


def stand_ins(dataset: Path, numbers: Iterable[int]) -> Iterator[NewClass]:
    """Yield the example of each of these classes, which depends on its number alone."""
    objects = [
        (entry.path.resolve(), box)
        for entry in photos(dataset, "trainval")
        for box in entry.corners
        if areas(box) > _LEAST_AREA_PX
        and 1 / _MOST_ASPECT < (box[2] - box[0]) / (box[3] - box[1]) < _MOST_ASPECT
    ]
    for number in numbers:
        rng = np.random.default_rng(number)
        path, box = objects[rng.integers(len(objects))]
        whole = box[2:] - box[:2]
        size = whole * rng.uniform(max(0.4, (_LEAST_AREA_PX / areas(box)) ** 0.5), 1, 2)
        corner = box[:2] + (whole - size) * rng.uniform(size=2)
        yield NewClass(f"{PREFIX}{number}", path, box=tuple(np.append(corner, corner + size).tolist()))

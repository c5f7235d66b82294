"""YOLO: a text file of relative boxes for each picture, and the classes' names in YAML or a list."""

import functools
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import yaml

from sightdb.detect.precision import PLAIN
from sightdb.errors import SightdbError, UnreadableFileError
from sightdb.indexer.datasets.files import Pictures, files_under, with_suffix
from sightdb.indexer.datasets.labelled import Labelled, Split, around, labelled, split_of_folder
from sightdb.indexer.pictures import EXTENSIONS
from sightdb.indexer.tables import read_text

_FURTHEST = 1.5  # Tools let a box run a little over the edge; much more means pixels.
_NAME_LISTS = re.compile(r"(_?classes|labels|labelmap)\.txt|.*\.(names|labels)", re.IGNORECASE)


def splits(root: Path, files: list[Path], pictures: Pictures) -> list[Split]:
    for path in with_suffix(files, [".yaml", ".yml"]):
        if re.search(r"^\s*names\s*:", text := read_text(path), re.MULTILINE | re.IGNORECASE):
            return _configured(path, text)
    texts = [path for path in with_suffix(files, [".txt"]) if not _NAME_LISTS.fullmatch(path.name)]
    stems = {picture.stem for picture in pictures.all} if texts else set()
    labels = {pictures.find(path.stem, path): path for path in texts if path.stem in stems}
    if not labels:
        return []
    lists = [path for path in [*files, *root.parent.glob("classes.txt")] if _NAME_LISTS.fullmatch(path.name)]
    names = dict(enumerate(filter(None, map(str.strip, read_text(lists[0]).splitlines())))) if lists else None
    by_split = defaultdict(list)
    for picture in pictures.all:
        by_split["all"].append((picture, labels.get(picture)))
        if picture.is_relative_to(root) and (name := split_of_folder(picture, root)):
            by_split[name].append((picture, labels.get(picture)))
    return [Split(name, functools.partial(_read, pairs, names)) for name, pairs in by_split.items()]


def _configured(path: Path, text: str) -> list[Split]:
    try:
        # Every value stays text: a class may be named `no` or `007`.
        settings = {key.lower(): value for key, value in yaml.load(text, yaml.BaseLoader).items()}
        listed = settings["names"]
        pairs = (
            listed.items()
            if isinstance(listed, dict)
            else enumerate([listed] if isinstance(listed, str) else listed)
        )
        names = {int(index): name.strip() for index, name in pairs}
    except (yaml.YAMLError, AttributeError, KeyError, ValueError, RecursionError) as error:
        raise UnreadableFileError(
            path, f"not a YOLO dataset's settings: {' '.join(str(error).split())}"
        ) from None
    return [
        Split(name, functools.partial(_read_configured, path, settings, name, names))
        for name in ("train", "val", "valid", "test")
        if settings.get(name)
    ]


def _read_configured(
    path: Path, settings: dict[str, Any], split: str, names: dict[int, str]
) -> list[Labelled]:
    pictures = []
    for entry in settings[split] if isinstance(settings[split], list) else [settings[split]]:
        place = _locate(path, str(settings.get("path", "")), str(entry))
        if place.is_dir():
            pictures += with_suffix(files_under(place), EXTENSIONS)
        else:
            pictures += [
                _locate(place, "", line.strip()) for line in read_text(place).splitlines() if line.strip()
            ]
    pairs = [(picture, _label_of(picture)) for picture in pictures]
    if pairs and not any(label for _, label in pairs):
        raise SightdbError(
            f"{pictures[0].parent} has no labels beside it; YOLO keeps them in a folder `labels`"
        )
    return _read(pairs, names)


def _locate(source: Path, base: str, entry: str) -> Path:
    """Exports begin paths with `../` or with folders of another machine, so try ever shorter ends of one."""
    parts = Path(base.replace("\\", "/"), entry.replace("\\", "/")).parts
    ends = [parts[first:] for first in range(len(parts))]
    inside = [end for end in ends if end[0] not in ("..", "/")]
    for end in [*inside[:-1], *ends]:
        if os.path.exists(place := source.parent.joinpath(*end)):
            return place
    raise SightdbError(f"{source} names {entry}, which does not exist")


def _label_of(picture: Path) -> Path | None:
    parts = picture.parts
    swapped = [
        Path(*parts[:i], "labels", *parts[i + 1 :])
        for i in range(len(parts) - 1)
        if parts[i].lower() == "images"
    ]
    places = (place.with_suffix(suffix) for place in [*swapped[::-1], picture] for suffix in (".txt", ".TXT"))
    return next(filter(os.path.isfile, places), None)


def _read(pairs: list[tuple[Path, Path | None]], names: dict[int, str] | None) -> list[Labelled]:
    """A picture with no label file has no objects."""
    return [
        labelled(label or picture, picture, _objects(label, names) if label else [], True)
        for picture, label in pairs
    ]


def _objects(path: Path, names: dict[int, str] | None) -> list[tuple[str, list[float], int]]:
    objects = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        try:
            if cells := line.partition("#")[0].replace(",", "." if len(line.split()) > 4 else " ").split():
                index, *values = map(float, cells)
                if names is not None and index not in names:
                    raise ValueError(f"there is no class number {cells[0]}")
                objects.append((names[int(index)] if names else cells[0], _corners(values), PLAIN))
        except ValueError as error:
            raise UnreadableFileError(path, f"line {number} is not a YOLO label: {error}") from None
    return objects


def _corners(values: list[float]) -> list[float]:
    """A centre and a size, then perhaps a confidence or key points with their flags; or a polygon."""
    has_key_points = len(values) % 3 == 1 and {*values[6::3]} <= {0, 1, 2}
    is_polygon = len(values) > 5 and not has_key_points
    if len(values) < 4 or max(map(abs, values if is_polygon else values[:4])) > _FURTHEST:
        raise ValueError("it needs a class and four numbers from 0 to 1")
    if is_polygon:
        return around(values[: len(values) // 2 * 2])
    x, y, width, height = values[:4]
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]

"""YOLO: a text file of relative boxes for each picture, and the classes' names in YAML or a list."""

import functools
import logging
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from sightdb.detect.precision import PLAIN
from sightdb.errors import UnreadableFileError
from sightdb.indexer.datasets.files import Pictures, files_under, head, with_suffix
from sightdb.indexer.datasets.labelled import FURTHEST_SHARE, RELATIVE, Labelled, Object, around, labelled
from sightdb.indexer.datasets.splits import AbsentSplitError, Split, by_folder, named_in
from sightdb.indexer.media.pictures import EXTENSIONS
from sightdb.indexer.tables import read_text

log = logging.getLogger(__name__)

_NAME_LISTS = re.compile(r"(_?classes|labels|labelmap)\.txt|.*\.(names|labels)", re.IGNORECASE)
_LABEL_ROW = re.compile(r"^\s*\d+(\.0*)?([ \t,]+-?[\d.][-\d.,e]*){4}", re.MULTILINE)


class Vocabulary(NamedTuple):
    names: dict[int, str] | None
    has_key_points: bool = False


def splits(root: Path, files: list[Path], pictures: Pictures) -> list[Split]:
    texts = [path for path in with_suffix(files, [".txt"]) if not _NAME_LISTS.fullmatch(path.name)]
    has_labels = any(_LABEL_ROW.search(head(path)) for path in texts)
    for path in with_suffix(files, [".yaml", ".yml"]) if has_labels or len(files) == 1 else ():
        if _has_names(path) and (configured := _configured(path)):
            return configured
    labels = {pictures.find(path.stem, path): path for path in texts} if has_labels else {}
    if not labels.keys() - {None}:
        return []
    vocabulary = functools.cache(functools.partial(_nearest_vocabulary, Path(os.path.abspath(root)).parent))

    def read(chosen: Callable[[], list[Path]]) -> list[Labelled]:
        pairs = ((picture, labels.get(picture)) for picture in chosen())
        return [_read(picture, label, vocabulary((label or picture).parent)) for picture, label in pairs]

    def listed(path: Path) -> list[Path]:
        located = pictures.locate([*filter(None, map(str.strip, read_text(path).splitlines()))], path)
        return [*pictures.present(located, path)]

    groups = {
        "all": pictures.all.copy,
        **{name: own.copy for name, own in by_folder(pictures.all, root).items()},
    }
    lists = {path.stem: path for path in texts if named_in(path.stem) == path.stem}
    return [
        Split(name, functools.partial(read, chosen))
        for name, chosen in (
            groups | {name: functools.partial(listed, path) for name, path in lists.items()}
        ).items()
    ]


def _has_names(path: Path) -> bool:
    return bool(re.search(r"(?im)^\s*names\s*:", head(path)))


def _nearest_vocabulary(top: Path, folder: Path) -> Vocabulary:
    """From the first list or YAML file in a label's folder or above it, as far as `top`."""
    folder = Path(os.path.abspath(folder))
    for place in [place for place in (folder, *folder.parents) if place.is_relative_to(top)]:
        for path in sorted(place.iterdir()):
            if _NAME_LISTS.fullmatch(path.name):
                if not (names := [*filter(None, map(str.strip, read_text(path).splitlines()))]):
                    raise UnreadableFileError(path, "it lists no classes")
                return Vocabulary(dict(enumerate(names)))
            if path.suffix.lower() in (".yaml", ".yml") and _has_names(path):
                return _settings(path)[1]
    log.warning("No classes.txt or data.yaml names the classes in %s, so they go by their numbers.", folder)
    return Vocabulary(None)


def _settings(path: Path) -> tuple[dict[str, Any], Vocabulary]:
    try:
        # Every value stays text: a class may be named `no` or `007`.
        settings = {key.lower(): value for key, value in yaml.load(read_text(path), yaml.BaseLoader).items()}
        listed = [settings["names"]] if isinstance(settings["names"], str) else settings["names"]
        names = {
            int(index): name.strip()
            for index, name in (listed.items() if isinstance(listed, dict) else enumerate(listed))
        }
    except (yaml.YAMLError, AttributeError, KeyError, ValueError, RecursionError) as error:
        raise UnreadableFileError(
            path, f"not a YOLO dataset's settings: {' '.join(str(error).split())}"
        ) from None
    return settings, Vocabulary(names, "kpt_shape" in settings)


def _configured(path: Path) -> list[Split]:
    settings, vocabulary = _settings(path)
    return [
        Split(
            name,
            functools.partial(_read_configured, path, str(settings.get("path", "")), entries, vocabulary),
        )
        for name, entries in settings.items()
        if entries and named_in(name) == name
    ]


def _read_configured(path: Path, base: str, entries: Any, vocabulary: Vocabulary) -> list[Labelled]:
    pictures = []
    for entry in entries if isinstance(entries, list) else [entries]:
        if (place := _locate(path, base, str(entry))).is_dir():
            pictures += with_suffix(files_under(place), EXTENSIONS)
        else:
            pictures += [
                _locate(place, "", line.strip()) for line in read_text(place).splitlines() if line.strip()
            ]
    labels = [*map(_label_of, pictures)]
    if pictures and not any(labels):
        raise AbsentSplitError(
            f"{pictures[0].parent} has no labels beside it; YOLO keeps them in a folder `labels`"
        )
    return [_read(picture, label, vocabulary) for picture, label in zip(pictures, labels, strict=True)]


def _locate(source: Path, base: str, entry: str) -> Path:
    """Exports begin paths with `../` or with folders of another machine, so try ever shorter ends of one."""
    parts = Path(base.replace("\\", "/"), entry.replace("\\", "/")).parts
    ends = [parts[first:] for first in range(len(parts))]
    inside = [end for end in ends if end[0] not in ("..", "/")]
    for end in [*inside[:-1], *ends]:
        if os.path.exists(place := source.parent.joinpath(*end)):
            return place
    raise AbsentSplitError(f"{source} names {entry}, which does not exist")


def _label_of(picture: Path) -> Path | None:
    parts = picture.parts
    swapped = [
        Path(*parts[:i], "labels", *parts[i + 1 :])
        for i in range(len(parts) - 1)
        if parts[i].lower() == "images"
    ]
    places = (place.with_suffix(suffix) for place in [*swapped[::-1], picture] for suffix in (".txt", ".TXT"))
    return next(filter(os.path.isfile, places), None)


def _read(picture: Path, label: Path | None, vocabulary: Vocabulary) -> Labelled:
    """A picture with no label file has no objects."""
    objects, names = list[Object](), vocabulary.names
    for number, line in enumerate(read_text(label).splitlines() if label else (), 1):
        try:
            if cells := line.partition("#")[0].replace(",", "." if len(line.split()) > 4 else " ").split():
                index, *values = map(float, cells)
                if not index.is_integer() or (names and index not in names):
                    raise ValueError(f"there is no class number {cells[0]}")
                corners = _corners(values[:4] if vocabulary.has_key_points else values)
                objects.append((names[int(index)] if names else str(int(index)), corners, PLAIN))
        except ValueError as error:
            raise UnreadableFileError(label, f"line {number} is not a YOLO label: {error}") from None
    return labelled(label or picture, picture, objects, RELATIVE)


def _corners(values: list[float]) -> list[float]:
    """A centre and a size, then perhaps a confidence or key points with their flags; or a polygon."""
    has_key_points = len(values) % 3 == 1 and {*values[6::3]} <= {0, 1, 2}
    is_polygon = len(values) > 5 and not has_key_points
    if len(values) < 4 or max(map(abs, values if is_polygon else values[:4])) > FURTHEST_SHARE:
        raise ValueError("it needs a class and four numbers from 0 to 1")
    if is_polygon:
        return around(values[: len(values) // 2 * 2])
    x, y, width, height = values[:4]
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]

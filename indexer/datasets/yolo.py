"""Reads YOLO: a text file of relative boxes for each picture, and the classes' names in YAML or a list."""

import functools
import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml

from sightdb.errors import UnreadableFileError
from sightdb.indexer.datasets.files import (
    PictureFinder,
    files_under,
    head,
    spellings,
    warn_of_absent,
    with_suffix,
)
from sightdb.indexer.datasets.labelled import Labelled
from sightdb.indexer.datasets.splits import AbsentSplitError, Split, by_folder, named_in
from sightdb.indexer.datasets.yolo_labels import Vocabulary, read_labels, read_rows
from sightdb.indexer.formats.tables import read_text
from sightdb.indexer.media.pictures import EXTENSIONS

log = logging.getLogger(__name__)

_NAME_LISTS = re.compile(r"(_?classes|labels|labelmap)\.txt|.*\.(names|labels)", re.IGNORECASE)
_LABEL_ROW = re.compile(r"^\s*\d+(\.0*)?([ \t,]+-?[\d.][-\d.,e]*){4}", re.MULTILINE)


def splits(root: Path, files: list[Path], pictures: PictureFinder) -> list[Split]:
    """Return the splits of a YAML file, or else of folders and lists, or [] if the files are not YOLO."""
    texts = [path for path in with_suffix(files, [".txt"]) if not _NAME_LISTS.fullmatch(path.name)]
    has_labels = any(_LABEL_ROW.search(head(path)) for path in texts)
    for path in with_suffix(files, [".yaml", ".yml"]) if has_labels or len(files) == 1 else ():
        if _has_names(path) and (configured := _configured(path)):
            return configured
    paired = pictures.pair(texts) if has_labels else {}
    labels = {picture: label for label, picture in paired.items() if picture}
    if not labels:
        return []
    vocabularies = functools.cache(lambda: _vocabularies(root, labels.values()))

    def read(chosen: Callable[[], list[Path]]) -> list[Labelled]:
        _warn_of_unused({*texts} - {*labels.values()})
        pairs, bare = ((path, labels.get(path)) for path in chosen()), Vocabulary(None)
        return read_labels([(path, label, vocabularies()[label] if label else bare) for path, label in pairs])

    def listed(path: Path) -> list[Path]:
        located = pictures.locate([*filter(None, map(str.strip, read_text(path).splitlines()))], path)
        return [*pictures.present(located, path)]

    getters: dict[str, Callable[[], list[Path]]] = {"all": pictures.all.copy}
    getters |= {name: paths.copy for name, paths in by_folder(pictures.all, root).items()}
    lists = [path for path in texts if named_in(path.stem) == path.stem]
    getters |= {path.stem: functools.partial(listed, path) for path in lists}
    return [Split(name, functools.partial(read, chosen)) for name, chosen in getters.items()]


def _has_names(path: Path) -> bool:
    return bool(re.search(r"(?im)^\s*names\s*:", head(path)))


def _warn_of_unused(texts: Iterable[Path]) -> None:
    if unused := [path for path in texts if _LABEL_ROW.search(head(path))]:
        log.warning(
            "Left out %d label files that have no picture of their own, such as %s", len(unused), min(unused)
        )


def _vocabularies(root: Path, labels: Iterable[Path]) -> dict[Path, Vocabulary]:
    """Map each label file to the nearest list or YAML file's classes, looking up to `root`'s parent."""
    top = Path(os.path.abspath(root)).parent

    @functools.cache
    def nearest(folder: Path) -> Path | None:
        if not folder.is_relative_to(top):
            return None
        for path in sorted(folder.iterdir()):
            is_yaml = path.suffix.lower() in (".yaml", ".yml")
            if _NAME_LISTS.fullmatch(path.name) or (is_yaml and _has_names(path)):
                return path
        return None if folder == top else nearest(folder.parent)

    by_source = defaultdict(list)
    for label in labels:
        by_source[nearest(Path(os.path.abspath(label.parent)))].append(label)
    vocabularies = dict[Path, Vocabulary]()
    for source, group in by_source.items():
        if source is None:
            message = "No classes.txt or data.yaml names the classes in %s, so they go by their numbers."
            log.warning(message, group[0].parent)
            vocabulary = Vocabulary(None)
        elif _NAME_LISTS.fullmatch(source.name):
            vocabulary = _listed(source, group)
        else:
            vocabulary = _settings(source)[1]
        vocabularies |= dict.fromkeys(group, vocabulary)
    return vocabularies


def _listed(path: Path, labels: list[Path]) -> Vocabulary:
    """A class's number is its line's, from 0. Blank lines count, unless the labels show that they do not."""
    lines = map(str.strip, read_text(path).splitlines())
    by_line = {number: name for number, name in enumerate(lines) if name}
    if not by_line:
        raise UnreadableFileError(path, "it lists no classes")
    by_order = dict(enumerate(by_line.values()))
    if by_line != by_order:
        used = {row.class_number for label in labels for row in read_rows(label)}
        if used <= by_order.keys() and not used <= by_line.keys():
            return Vocabulary(by_order)
        if used <= by_order.keys() and any(by_line[number] != by_order[number] for number in used):
            blank = min(by_order.keys() - by_line.keys()) + 1
            log.warning("%s: line %d is blank, and counts as a class. Delete it if it is none.", path, blank)
    return Vocabulary(by_line)


def _settings(path: Path) -> tuple[dict[str, Any], Vocabulary]:
    try:
        # Every value stays text: a class may be named `no` or `007`.
        settings = {key.lower(): value for key, value in yaml.load(read_text(path), yaml.BaseLoader).items()}
        listed = [settings["names"]] if isinstance(settings["names"], str) else settings["names"]
        numbered = listed.items() if isinstance(listed, dict) else enumerate(listed)
        names = {int(index): name.strip() for index, name in numbered}
    except (yaml.YAMLError, AttributeError, KeyError, ValueError, RecursionError) as error:
        raise UnreadableFileError(
            path, f"not a YOLO dataset's settings: {' '.join(str(error).split())}"
        ) from None
    return settings, Vocabulary(names, "kpt_shape" in settings)


def _configured(path: Path) -> list[Split]:
    settings, vocabulary = _settings(path)
    base = str(settings.get("path", ""))
    return [
        Split(name, functools.partial(_read_configured, path, base, entries, vocabulary))
        for name, entries in settings.items()
        if entries and named_in(name) == name
    ]


def _read_configured(path: Path, base: str, entries: Any, vocabulary: Vocabulary) -> list[Labelled]:
    pictures, absent = [], defaultdict[Path, list[str]](list)
    for entry in map(str, entries if isinstance(entries, list) else [entries]):
        if not (place := _locate(path, base, entry)):
            absent[path].append(entry)
        elif place.is_dir():
            pictures += with_suffix(files_under(place), EXTENSIONS)
        else:
            for name in filter(None, map(str.strip, read_text(place).splitlines())):
                if picture := _locate(place, "", name) or _locate(path, base, name):
                    pictures.append(picture)
                else:
                    absent[place].append(name)
    for source, names in absent.items():
        if not pictures:
            raise AbsentSplitError(f"{source} names {names[0]}, which does not exist")
        if source == path:
            log.warning("Left out what %s names but is absent: %s", path, ", ".join(names))
        else:
            warn_of_absent(source, names)
    labels = _labels_of({picture.parent for picture in pictures})
    if pictures and not any(map(labels.get, pictures)):
        raise AbsentSplitError(
            f"{pictures[0].parent} has no labels beside it; YOLO keeps them in a folder `labels`"
        )
    return read_labels([(picture, labels.get(picture), vocabulary) for picture in pictures])


def _locate(source: Path, base: str, entry: str) -> Path | None:
    """Exports begin paths with `../` or with folders of another machine, so try ever shorter ends of one."""
    for name in dict.fromkeys((entry, unquote(entry))):
        parts = Path(base.replace("\\", "/"), name.replace("\\", "/")).parts
        ends = [parts[first:] for first in range(len(parts))]
        inside = [end for end in ends if end[0] not in ("..", "/")]
        for end in [*inside[:-1], *ends]:
            if os.path.exists(place := source.parent.joinpath(*end)):
                return place
    return None


def _labels_of(folders: Iterable[Path]) -> dict[Path, Path]:
    """Find the label of each picture in these folders: in `labels` in place of `images`, or beside it."""
    labels, all_texts = {}, set[Path]()
    for folder in folders:
        parts = folder.parts
        depths = [depth for depth, part in enumerate(parts) if part.lower() == "images"]
        swapped = [Path(*parts[:depth], "labels", *parts[depth + 1 :]) for depth in depths]
        # Where two files have one name, the later one here is taken.
        texts = [
            path
            for place in filter(Path.is_dir, [folder, *swapped])
            for path in with_suffix(sorted(place.iterdir()), [".txt"])
            if path.name[0] != "." and path.is_file()
        ]
        exact = {path.stem: path for path in texts}
        loose = {stem: path for path in texts for stem in spellings(path.stem)}
        pictures = with_suffix([*folder.iterdir()], EXTENSIONS)
        stems = {picture.stem for picture in pictures}
        for picture in pictures:
            similar = filter(None, map(loose.get, (*spellings(picture.stem), *spellings(picture.name))))
            unclaimed = (path for path in similar if path.stem not in stems)
            if label := exact.get(picture.stem) or next(unclaimed, None):
                labels[picture] = label
        all_texts.update(texts)
    _warn_of_unused(all_texts - {*labels.values()})
    return labels

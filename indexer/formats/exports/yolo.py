"""Writes a YOLO dataset: `images/`, a text file for each in `labels/`, `data.yaml` and `classes.txt`."""

import math
import textwrap
from collections.abc import Container
from pathlib import PurePath

import yaml
from sqlalchemy import Connection

from sightdb.errors import SightdbError
from sightdb.indexer.formats.exports.dataset import Numbering, picture_names, save_pictures
from sightdb.indexer.formats.exports.folder import Folder
from sightdb.indexer.formats.exports.selection import Label, LabelledFrame, Selection

_SETTINGS, _NAMES = "data.yaml", "classes.txt"


def write_folder(folder: Folder, connection: Connection, selection: Selection) -> int:
    """Write the dataset, and count its boxes."""
    named = picture_names([*selection.labelled_frames(connection)])
    frames = {f"images/{name}": frame for name, frame in named.items()}
    texts = dict.fromkeys([*map(_label_name, frames), _SETTINGS, _NAMES])
    _refuse_other_labels(folder, texts)
    folder.claim(connection, {name: frame.source for name, frame in frames.items()} | texts)
    save_pictures(folder, frames)
    # A picture whose source has gone may be there from an earlier export. Its labels need the new numbers.
    saved = {name: frame for name, frame in frames.items() if (folder.root / name).exists()}
    numbering = Numbering(selection.named_categories(connection))
    for name, frame in saved.items():
        with folder.saving(_label_name(name)) as file:
            file.writelines(_row(numbering.of(label.category), label, frame) for label in frame.labels)
    names = [category.name for category in numbering.categories]
    with folder.saving(_NAMES) as file:
        file.writelines(f"{' '.join(name.splitlines())}\n".encode() for name in names)
    with folder.saving(_SETTINGS) as file:
        # Every name is quoted, since YAML's versions disagree on which plain words are numbers or Booleans.
        listed = yaml.safe_dump(names, default_style='"', allow_unicode=True, width=math.inf)
        listed = textwrap.indent(listed, "  ")
        file.write(f"train: images\nval: images\nnc: {len(names)}\nnames:\n{listed}".encode())
    return sum(len(frame.labels) for frame in saved.values())


def _label_name(picture_name: str) -> str:
    return f"labels/{PurePath(picture_name).stem}.txt"


def _refuse_other_labels(folder: Folder, names: Container[str]) -> None:
    for path in (folder.root / "labels").rglob("*.txt"):
        if str(path.relative_to(folder.root)) not in names:
            raise SightdbError(
                f"{path} is from another dataset, whose class numbers may differ; give a new folder"
            )


def _row(number: int, label: Label, frame: LabelledFrame) -> bytes:
    """Return a class's number, then a box's centre and size as fractions of the picture."""
    sides = (frame.width, frame.height) * 2
    x0, y0, x1, y1 = (min(1, edge / side) for edge, side in zip(label.box, sides, strict=True))
    return f"{number} {(x0 + x1) / 2:.6f} {(y0 + y1) / 2:.6f} {x1 - x0:.6f} {y1 - y0:.6f}\n".encode()

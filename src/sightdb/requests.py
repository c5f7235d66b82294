"""What the public API takes, beyond plain values."""

import os
from dataclasses import dataclass

from sightdb.results import Box

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class NewClass:
    """A class to train, and where its examples are."""

    name: str
    """With a `mid`, it may be empty, and is then that entity's."""
    images: PathLike | None = None
    """A folder or one picture. Boxes that lie among the pictures are used."""
    annotations: PathLike | None = None
    """Boxes in any dataset format: a file or a folder."""
    label: str | None = None
    """Which of the annotations' labels, if it is neither `name` nor the only one."""
    negatives: PathLike | None = None
    """Pictures that do not show the class."""
    mid: str | None = None
    """A Freebase id, or the name of one loaded entity."""
    box: Box | None = None
    """The object in `images`, if that is one picture."""

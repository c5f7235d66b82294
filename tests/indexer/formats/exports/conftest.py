import os

import pytest
from PIL import Image

from tests import made

NAMES = ["no", 'a/b|c: <d> & "é" #1']
"""The names of the ring and of the cross. YAML, XML and paths would each misread one."""


@pytest.fixture
def album(library, database, tmp_path):
    """An indexed folder: two rings of one name, one stored sideways, a cross, and an empty picture."""
    made.register(database, "ring", "cross", names=NAMES)
    library.set_classes(NAMES[0], prior=0.3)  # The rings are then sure enough to be tags.
    folder, exif = tmp_path / "album", Image.Exif()
    (folder / "trip").mkdir(parents=True)
    exif[0x0112] = 6
    made.scene("ring").save(folder / "a.png")
    made.scene("ring").transpose(Image.Transpose.ROTATE_90).save(folder / "trip/A.jpg", exif=exif, quality=95)
    made.scene("cross").save(folder / os.fsdecode(b"caf\xe9 $(x)\n.webp"), lossless=True)
    made.scene("nothing").save(folder / "empty.jpg")
    library.index(folder)
    return folder


def contents(folder):
    """Each file's bytes and time of change, by its path in the folder."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): (path.read_bytes(), path.stat().st_mtime_ns) for path in files}

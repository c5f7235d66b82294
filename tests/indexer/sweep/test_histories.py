"""Seeded histories of ordinary use. Each must lose nothing, and end as a fresh sweep of its last state."""

import itertools
import os
import random

import pytest

from sightdb import Library
from tests import made

SEEDS, STEPS = int(os.environ.get("HISTORIES", 3)), 40
ROWS = "select path, class, score, confidence, x0, y0, x1, y1 from detections order by 1, 2, 3"


class History:
    """A folder of albums, with a plain model of what the user has said about each picture."""

    def __init__(self, library, folder, seed):
        self.library, self.rng, self.numbers = library, random.Random(seed), itertools.count()
        self.root, self.away = folder / "root", folder / "away"
        self.away.mkdir()
        self.pictures = {}  # The number of the picture at each path.
        self.labels, self.marks, self.classes = {}, set(), {}
        for _ in range(3):
            self.add_album()
        self.add_class()

    def mounted(self):
        return sorted(path for path in self.pictures if path.exists())

    def albums(self):
        return sorted({path.parent for path in self.mounted()})

    def draw(self, path):
        number = self.pictures[path] = next(self.numbers)
        made.scene(self.rng.choice(["ring", "cross"]), seed=number).save(path, quality=95)

    def add_album(self):
        (album := self.root / f"album {next(self.numbers)}").mkdir(parents=True)
        for name in ("a.jpg", "b.jpg"):
            self.draw(album / name)

    def add_class(self):
        name = f"class {next(self.numbers)}"
        self.classes[name] = self.rng.choice(["ring", "cross"])
        made.register(self.library._database, self.classes[name], names=[name])

    def remove_class(self):
        if len(self.classes) > 1:
            del self.classes[name := self.rng.choice(sorted(self.classes))]
            self.library.remove_classes(name)
            self.marks = {mark for mark in self.marks if mark[1] != name}

    def index(self):
        self.library.index(self.root)

    def index_known(self):
        self.library.index()

    def label(self):
        self.index()
        album, label = self.rng.choice(self.albums()), f"label {next(self.numbers)}"
        self.library.index(album, collection=label)
        self.labels |= {path: label for path in self.mounted() if path.parent == album}

    def _moved(self, old, new):
        for model in (self.pictures, self.labels):
            model.update({new: model.pop(old)} if old in model else {})

    def move_file(self):
        old = self.rng.choice(self.mounted())
        if len(os.listdir(old.parent)) > 1:
            self._moved(old, old.rename(self.rng.choice(self.albums()) / f"{next(self.numbers)}.jpg"))

    def move_album(self):
        old = self.rng.choice(self.albums())
        new = old.rename(self.root / f"album {next(self.numbers)}")
        for path in new.iterdir():
            self._moved(old / path.name, path)

    def unmount(self):
        if len(self.albums()) > 1:
            self.index()
            album = self.rng.choice(self.albums())
            album.rename(self.away / album.name)
            album.mkdir()

    def mount(self):
        for album in self.away.iterdir():
            album.rename(self.root / album.name)

    def edit_pixels(self):
        self.index()  # A file that is both moved and redrawn unseen is another file.
        self.draw(self.rng.choice(self.mounted()))
        self.index()

    def edit_comment(self):
        path = self.rng.choice(self.mounted())
        whole = path.read_bytes()
        path.write_bytes(whole[:2] + b"\xff\xfe\x00\x06note" + whole[2:])

    def mark(self):
        self.index()
        name = self.rng.choice(sorted(self.classes))
        for hit in self.library.search(name, path=(path := self.rng.choice(self.mounted()))):
            self.library.mark(hit.frame_id, name, made.BOX, right=False)
            self.marks.add((self.pictures[path], name))

    def prune(self):
        self.library.prune()

    def step(self):
        actions = [
            self.index,
            self.index_known,
            self.label,
            self.add_class,
            self.remove_class,
            self.add_album,
        ]
        actions += [self.move_file, self.move_album, self.unmount, self.mount, self.edit_pixels]
        self.rng.choice([*actions, self.edit_comment, self.mark, self.mark, self.prune, self.prune])()


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_history_ends_as_a_fresh_sweep_would(library, new_database_url, tmp_path, seed):
    history = History(library, tmp_path, seed)
    for _ in range(STEPS):
        history.step()
    history.mount()
    history.index()
    history.prune()

    with Library(tmp_path / "fresh", new_database_url()) as fresh:
        made.register(fresh._database, *history.classes.values(), names=[*history.classes])
        fresh.index(history.root)
        numbers = {str(path): number for path, number in history.pictures.items()}
        unmarked = [row for row in fresh.sql(ROWS).rows if (numbers[row[0]], row[1]) not in history.marks]
    assert library.sql(ROWS).rows == unmarked
    assert dict(library.sql("select path, collection from files").rows) == {
        str(path): history.labels.get(path, "default") for path in history.pictures
    }
    assert (library.sql("select count(*) from marks").rows, library.check()) == ([(len(history.marks),)], [])

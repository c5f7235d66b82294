"""An engine that the rest of sightdb has never heard of works with one line in the registry."""

from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image

from sightdb import NewClass, Recipe, engine_registry
from sightdb.detect.calibration import CALIBRATION
from sightdb.detect.interface import DETECTION
from sightdb.indexer.engines.interface import Engine, TrainedBatch
from sightdb.indexer.media.pictures import read_picture
from sightdb.indexer.training_runs.held_out import new_model
from sightdb.store.bank.loading import Segment, load_segments
from sightdb.store.catalog.depth import BulkDefaults, Depth


class Colours(NamedTuple):
    rgb: np.ndarray
    component_count, part_count = 1, 0

    @classmethod
    def from_buffers(cls, buffer):
        return cls(np.frombuffer(buffer, np.float64).reshape(-1, 3))

    @classmethod
    def concatenate(cls, singles):
        return cls(np.concatenate([single.rgb for single in singles]))

    def singles(self):
        return (Colours(row[None]) for row in self.rgb)


class ColourEngine(Engine):
    """A class is a mean colour, and a frame scores minus its distance from that."""

    model_type, bulk_defaults = Colours, BulkDefaults(Depth())

    def describe(self, pictures, settings):
        return [picture.pixels.mean(axis=(0, 1)) for picture in pictures]

    def load(self, database, versions, settings):
        return load_segments(database, versions, Colours)

    def hold(self, models, versions, settings):
        return [Segment(models, np.arange(len(versions)), [])]

    def score(self, classes, description, size, thresholds, each):
        rows = [
            (index, -np.linalg.norm(rgb - description), (0, 0, *size))
            for models, indices, _ in classes
            for rgb, index in zip(models.rgb, indices, strict=True)
            if index >= 0
        ]
        return np.array(rows, DETECTION)

    def train(self, database, sets, recipe, workers, progress):
        calibration = np.array((-50, 5, -3, 1), CALIBRATION)
        for training_set in sets:
            (examples,) = training_set.classes
            pictures = [read_picture(labelled.path, recipe.max_pixels) for labelled in examples.training]
            model = Colours(np.mean(self.describe(pictures, None), axis=0, keepdims=True))
            new = new_model(training_set, examples, model, calibration, recipe, "chosen", np.empty(0), [])
            yield TrainedBatch([new], {}, [])

    def pack(self, model):
        return {"rgb": next(iter(model)).tobytes()}

    def unpack(self, read):
        return Colours.from_buffers(read("rgb"))

    warm_up = refiner = None


@pytest.fixture
def colour_engine(monkeypatch):
    monkeypatch.setitem(engine_registry.ENGINES, "colour", f"{__name__}:ColourEngine")
    monkeypatch.setattr(Recipe, "ENGINES", (*engine_registry.ENGINES,))  # It is read at import.


def test_a_new_engine_trains_sweeps_and_travels_beside_the_others(colour_engine, shapes, photos, tmp_path):
    for name in ("red", "blue"):
        Image.new("RGB", (64, 48), name).save(photos / f"{name}.png")
        shapes.add_classes(NewClass(name, photos / f"{name}.png"), recipe=Recipe(engine="colour"))
    shapes.export_classes(tmp_path / "red.pack", "red")
    shapes.remove_classes("red")
    assert shapes.import_classes(tmp_path / "red.pack")[0].engine == "colour"
    shapes.index(photos)
    for name in ("red", "blue", "ring"):
        assert [hit.path for hit in shapes.search(name)] == [str(photos / f"{name}.png")]

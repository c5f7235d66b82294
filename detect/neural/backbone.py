"""An OWL-ViT or OWLv2 detector, taken apart: pictures to windows, and words to filters.

Minderer et al. 2022 score a window for a query as `scale * (embedding . query + shift)`, where the embedding
and the query have unit length and all else comes from the window.
"""

import functools
import threading
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from sightdb.detect.arrays import Float32s, Pixels, Records
from sightdb.detect.neural.classifiers import Classifier
from sightdb.detect.neural.layout import Layout, fitted_layout
from sightdb.detect.neural.learning import synonym_means
from sightdb.detect.neural.runtime.model import Model, Precision, Tower
from sightdb.detect.neural.runtime.packing import pack_texts
from sightdb.detect.neural.windows import Windows, compact, most_object_like
from sightdb.detect.neural.words import PROMPT, THINGS


class Backbone:
    """Several threads may use one.

    Without `fit_grid`, every picture fills the whole canvas, as in transformers. `precision` applies to
    pictures: text is always encoded in float32, since a class keeps its query for good.
    """

    def __init__(self, model: Model, precision: Precision, fit_grid: bool) -> None:
        self._model, self._fit_grid = model, fit_grid
        self._vision = Tower(model, "detector_vision", precision)
        self._text = Tower(model, "detector_text", "float32")
        self._latest = threading.local()

    @property
    def batch_size(self) -> int:
        """How many pictures are best given at once."""
        return self._vision.batch_size

    @functools.cached_property
    def things(self) -> Float32s:
        """The queries by which a window counts as an object."""
        return self.cached_queries(THINGS)

    def cached_queries(self, names: Sequence[str]) -> Float32s:
        """Return the queries for a fixed list of names, which are computed once on each machine."""
        texts = [PROMPT.format(name) for name in names]
        return self._model.cached_arrays(repr(texts), lambda: [self.queries(texts)])[0]

    def kept(self, pictures: Sequence[Pixels]) -> list[Records]:
        """Return each picture's kept windows."""
        return [compact(found, most_object_like(found, self.things)) for found in self.windows(pictures)]

    def windows(self, pictures: Sequence[Pixels]) -> list[Windows]:
        """Return a window for each patch of each picture.

        A thread's last answer is remembered, since classes with and without a naming model ask in turn.
        """
        earlier, answer = getattr(self._latest, "call", ((), []))
        if [*map(id, earlier)] == [*map(id, pictures)]:
            return answer
        batches = defaultdict[Layout, list[int]](list)
        for index, picture in enumerate(pictures):
            batches[self._layout(picture)].append(index)
        found: dict[int, Windows] = {}
        for layout, indices in batches.items():
            found.update(zip(indices, self._detect([pictures[i] for i in indices], layout), strict=True))
        answer = [found[index] for index in range(len(pictures))]
        self._latest.call = pictures, answer
        return answer

    def classifiers(self, names: Sequence[Sequence[str]]) -> list[Classifier]:
        """Return a classifier for each list of synonyms."""
        return [
            *map(Classifier, synonym_means(lambda texts: self.queries([*map(PROMPT.format, texts)]), names))
        ]

    def queries(self, texts: Sequence[str]) -> Float32s:
        """Return a unit vector for each text."""
        packs = pack_texts(map(self._model.tokenizer.encode, texts))
        no_rows = np.empty((0, self._model.config.dimensions), np.float32)
        return np.concatenate([no_rows, *(self._text.run(inputs)[0] for inputs in packs)])

    @functools.cached_property
    def _positions(self) -> Float32s:
        """The position embedding of each cell of the canvas."""
        tower = f"{self._model.config.model_type}.vision_model"
        positions = self._model.weights(f"{tower}.embeddings.position_embedding.weight")
        with self._model.naming_faults():
            return positions[1:].reshape(
                self._model.config.vision.grid_side**2, self._model.config.vision.hidden_size
            )

    def _layout(self, picture: Pixels) -> Layout:
        side = self._model.config.vision.grid_side
        height, width, _ = picture.shape
        return fitted_layout(height, width, side) if self._fit_grid else Layout(side, side, side)

    def _detect(self, pictures: Sequence[Pixels], layout: Layout) -> list[Windows]:
        padded = [*map(self._padded, pictures)]
        patches = np.stack([self._model.patches(picture, layout.rows, layout.columns) for picture in padded])
        patches = layout.with_grain_and_padding(patches) if self._fit_grid else patches
        features, shifts, logits = (
            output.reshape(*patches.shape[:2], -1)[:, : layout.rows * layout.columns]
            for output in self._vision.run({"patches": patches, "positions": self._positions[layout.cells]})
        )
        found = []
        for index, picture in enumerate(pictures):
            stretch = np.tile(np.divide(padded[index].shape[1::-1], picture.shape[1::-1]), 2)
            boxes = (layout.boxes(logits[index]) * stretch).clip(0, 1).astype(np.float32)
            found.append(Windows(features[index], shifts[index, :, 0], boxes))
        return found

    def _padded(self, picture: Pixels) -> Pixels:
        """OWLv2's pictures are made square with black, as in transformers, and not stretched."""
        if self._model.config.model_type != "owlv2":
            return picture
        height, width, _ = picture.shape
        return np.pad(picture, ((0, max(0, width - height)), (0, max(0, height - width)), (0, 0)))

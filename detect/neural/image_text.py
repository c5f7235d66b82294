"""SigLIP (Zhai et al. 2023), which embeds pictures and texts in one space."""

from collections.abc import Sequence

import numpy as np

from sightdb.detect.arrays import Float32s, Pixels
from sightdb.detect.neural.runtime.model import Model, Precision, Tower

_TEXTS_A_PICTURE = 6  # So many texts are as good a batch as one picture.


class ImageTextModel:
    """`sigmoid(logit_scale * picture @ text + logit_bias)` is the model's probability that they match.

    Embeddings are float32 rows of unit length, and none depends on the rest of its batch.
    Several threads may use one model.
    """

    def __init__(self, model: Model, precision: Precision = "int8") -> None:
        self._model = model
        self._vision = Tower(model, "siglip_vision", precision)
        self._text = Tower(model, "siglip_text", precision)
        self.dimensions = model.config.dimensions
        self.logit_scale = float(np.exp(model.weights("logit_scale").item()))
        self.logit_bias = float(model.weights("logit_bias").item())

    def embed_pictures(self, pictures: Sequence[Pixels]) -> Float32s:
        """Embed pictures or crops of any size. Each is stretched to the model's square."""
        side = self._model.config.vision.grid_side
        embeddings, done = np.empty((len(pictures), self.dimensions), np.float32), 0
        while batch := pictures[done : done + self._vision.batch_size]:
            patches = np.stack([self._model.patches(picture, side, side) for picture in batch])
            (embeddings[done : done + len(batch)],) = self._vision.run({"patches": patches})
            done += len(batch)
        return embeddings

    def embed_texts(self, texts: Sequence[str]) -> Float32s:
        """Embed texts as they are: the caller adds any prompt."""
        length = self._model.config.text.max_position_embeddings
        embeddings, done = np.empty((len(texts), self.dimensions), np.float32), 0
        while batch := texts[done : done + _TEXTS_A_PICTURE * self._text.batch_size]:
            # The end token is also the padding. The model works in those positions, so none can be left out.
            encoded = map(self._model.tokenizer.encode, batch)
            ids = np.array([np.pad(tokens, (0, length - len(tokens)), "edge") for tokens in encoded])
            ends = np.arange(length - 1, ids.size, length)
            (embeddings[done : done + len(batch)],) = self._text.run({"ids": ids, "ends": ends})
            done += len(batch)
        return embeddings

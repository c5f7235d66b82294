"""SigLIP (Zhai et al. 2023), which embeds pictures and texts in one space."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from sightdb.detect.arrays import Float32s, Ints, Pixels
from sightdb.detect.neural.padding import Interpolation, fit_interpolation
from sightdb.detect.neural.runtime.model import Model, Precision, Tower
from sightdb.detect.neural.vocabulary import entries
from sightdb.detect.neural.words import PROMPT

_TOKENS_A_PICTURE = 384  # So many tokens of text are as good a batch as one picture.
_COMPUTED_POSITIONS = {5: 27, 9: 34}
"""For a name of up to so many tokens. Embeddings then have a mean cosine of 0.997 with the exact ones."""
_FITTED_TEXTS = 128


class ImageTextModel:
    """`sigmoid(logit_scale * picture @ text + logit_bias)` is the model's probability that they match.

    Embeddings are float32 rows of unit length, and none depends on the rest of its batch.
    Several threads may use one model.
    """

    def __init__(self, model: Model, precision: Precision = "int8") -> None:
        self._model = model
        self._precision = precision
        self._interpolation = functools.cache(self._fit_interpolation)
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
        """Embed texts exactly, and as they are: the caller adds any prompt."""
        return self._embed(self._padded([*map(self._model.tokenizer.encode, texts)]), self._exact)

    def embed_names(self, names: Sequence[str]) -> Float32s:
        """Embed names within PROMPT. For a short one, most of the padding is interpolated."""
        encoded = [self._model.tokenizer.encode(PROMPT.format(name)) for name in names]
        lengths = np.array([*map(len, encoded)]) - len(self._empty_prompt)
        ids, groups = self._padded(encoded), np.searchsorted([*_COMPUTED_POSITIONS], lengths)
        embeddings = np.empty((len(names), self.dimensions), np.float32)
        for group in np.unique(groups):
            longest = [*_COMPUTED_POSITIONS, None][group]
            interpolation = self._interpolation(longest) if longest else self._exact
            embeddings[groups == group] = self._embed(ids[groups == group], interpolation)
        return embeddings

    def cached_names(self, names: Sequence[str]) -> Float32s:
        """Return `embed_names` of a fixed list, which is computed once on each machine."""
        return self._model.cached_arrays(repr(names), lambda: [self.embed_names(names)])[0]

    @functools.cached_property
    def _vision(self) -> Tower:
        return Tower(self._model, "siglip_vision", self._precision)

    @functools.cached_property
    def _text(self) -> Tower:
        return Tower(self._model, "siglip_text", self._precision)

    @functools.cached_property
    def _empty_prompt(self) -> Sequence[int]:
        return self._model.tokenizer.encode(PROMPT.format("").strip())

    @functools.cached_property
    def _exact(self) -> Interpolation:
        text = self._model.config.text
        return Interpolation.exact(
            text.num_hidden_layers, text.num_attention_heads, text.max_position_embeddings
        )

    def _fit_interpolation(self, longest: int) -> Interpolation:
        """Fit it once for each checkpoint, on made-up names of up to `longest` tokens."""

        def fit() -> Interpolation:
            *prefix, end = self._empty_prompt
            names = _made_up_names(longest - 2)
            encoded = (self._model.tokenizer.encode(PROMPT.format(name))[:-1] for name in names)
            ids = self._padded([[*tokens[: len(prefix) + longest], end] for tokens in encoded])
            batches = [np.array(states, np.float16) for _, *states in self._run(ids, self._exact)]
            states = np.concatenate(batches, axis=1)
            required = np.array([*range(len(prefix), len(prefix) + longest), ids.shape[1] - 1])
            return fit_interpolation(
                states.reshape(-1, 3, *states.shape[1:]), required, _COMPUTED_POSITIONS[longest]
            )

        return Interpolation(
            *self._model.cached_arrays(repr((PROMPT, longest, _COMPUTED_POSITIONS, _FITTED_TEXTS)), fit)
        )

    def _padded(self, encoded: Sequence[Sequence[int]]) -> Ints:
        """The end token is also the padding."""
        length = self._model.config.text.max_position_embeddings
        return np.array([[*ids, *[ids[-1]] * (length - len(ids))] for ids in encoded]).reshape(-1, length)

    def _embed(self, ids: Ints, interpolation: Interpolation) -> Float32s:
        no_rows = np.empty((0, self.dimensions), np.float32)
        return np.concatenate([no_rows, *(outputs[0] for outputs in self._run(ids, interpolation))])

    def _run(self, ids: Ints, interpolation: Interpolation) -> Iterator[list[Float32s]]:
        positions, mixing, offsets = interpolation
        constants = {"positions": positions}
        for number in range(len(mixing)):
            constants |= {f"mixing{number}": mixing[number], f"offsets{number}": offsets[number]}
        done = 0
        while len(
            batch := ids[done : done + _TOKENS_A_PICTURE * self._text.batch_size // len(positions), positions]
        ):
            ends = np.arange(len(positions) - 1, batch.size, len(positions))
            yield self._text.run({"ids": np.ascontiguousarray(batch), "ends": ends, **constants})
            done += len(batch)


def _made_up_names(most_words: int) -> Iterator[str]:
    """Yield phrases of everyday names and syllables, and runs of syllables that stand for rare words."""
    random, everyday = np.random.default_rng(0), [entry.name for entry in entries()]
    syllables = [part for name in everyday for part in (name[:3], name[3:6], name[6:]) if part]
    for count in random.integers(1, most_words + 1, _FITTED_TEXTS):
        if random.random() < 0.5:
            yield " ".join(
                random.choice(everyday if random.random() < 0.5 else syllables) for _ in range(count)
            )
        else:
            yield "".join(random.choice(syllables, count + 1))

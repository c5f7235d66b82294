"""An OWL-ViT or OWLv2 detector, taken apart: pictures to windows, and words to filters.

Minderer et al. 2022 score a window for a query as `scale * (embedding . query + shift)`, where the embedding
and the query have unit length and all else comes from the window.
"""

import functools
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as functional

from sightdb.cores import available_cores
from sightdb.detect.arrays import Array
from sightdb.detect.neural import arithmetic
from sightdb.detect.neural.windows import Windows, compact, most_object_like
from sightdb.detect.neural.words import PROMPT, THINGS

log = logging.getLogger(__name__)

_WORDS_AT_ONCE = 256


class Intake(NamedTuple):
    """How a checkpoint wants its pixels."""

    mean: Sequence[float]
    deviation: Sequence[float]
    pads: bool
    """Whether a picture is made square by padding with black, as transformers does, and not by stretching."""


class Backbone:
    """Several threads may use one."""

    def __init__(self, model: Any, tokenizer: Any, intake: Intake, precision: str | None = None) -> None:
        torch.set_num_threads(min(torch.get_num_threads(), available_cores()))  # It ignores CPU quotas.
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._model = model.requires_grad_(False).eval()
        self._tokenizer = tokenizer
        self._intake = intake
        self._towers = getattr(model, model.config.model_type)
        self._kind = arithmetic.prepare(self._towers.vision_model, precision or arithmetic.quickest())
        model.to(self._device)
        self.batch_size = 16 if self._device.type == "cuda" else 1
        """On a processor, one picture's tokens fill the multiplier, and more only overflow the cache."""

    @functools.cached_property
    def things(self) -> Array:
        """The queries by which a window counts as an object."""
        return self.queries([PROMPT.format(thing) for thing in THINGS])

    def kept(self, pictures: Sequence[Array]) -> list[Array]:
        """Each picture's kept windows."""
        return [compact(own, most_object_like(own, self.things)) for own in self.windows(pictures)]

    @torch.inference_mode()
    def windows(self, pictures: Sequence[Array]) -> list[Windows]:
        """Of uint8 (height, width, 3) pictures."""
        model, vision = self._model, self._towers.vision_model
        tokens = vision.post_layernorm(vision(torch.cat([*map(self._as_input, pictures)]))[0]).float()
        tokens = model.layer_norm(tokens[:, 1:] * tokens[:, :1])
        head = model.class_head
        centres, sides = model.box_predictor(tokens, tokens).split(2, -1)
        scales = functional.elu(head.logit_scale(tokens)) + 1
        parts = (
            scales * functional.normalize(head.dense0(tokens), dim=-1),
            (scales * head.logit_shift(tokens))[..., 0],
            torch.cat([centres - sides / 2, centres + sides / 2], -1),
        )
        found = []
        for picture, features, shifts, boxes in zip(
            pictures, *(own.cpu().numpy() for own in parts), strict=True
        ):
            stretch = max(picture.shape[:2]) / np.tile(picture.shape[1::-1], 2) if self._intake.pads else 1
            found.append(Windows(features, shifts, (boxes * stretch).clip(0, 1).astype(np.float32)))
        return found

    @torch.inference_mode()
    def queries(self, texts: Sequence[str]) -> Array:
        """Unit vectors. Texts of one length go together, so that none is padded."""
        ids = self._tokenize(texts)
        lengths = np.array([*map(len, ids)])
        queries = np.empty((len(ids), self._towers.projection_dim), np.float32)
        for length in np.unique(lengths):
            same = np.flatnonzero(lengths == length)
            for rows in np.array_split(same, len(same) // _WORDS_AT_ONCE + 1):
                with torch.autocast(self._device.type, torch.bfloat16, self._kind == torch.bfloat16):
                    own = self._towers.text_model(
                        torch.tensor([ids[row] for row in rows], device=self._device)
                    )
                own = self._towers.text_projection(own.pooler_output.float())
                queries[rows] = functional.normalize(own, dim=-1).cpu().numpy()
        return queries

    def _tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Token ids. A text that is too long for the model is cut before its end token, with a warning."""
        longest = self._towers.config.text_config.max_position_embeddings
        ids: list[list[int]] = self._tokenizer([*texts], truncation=False)["input_ids"]
        for index, tokens in enumerate(ids):
            if len(tokens) > longest:
                ids[index] = [*tokens[: longest - 1], tokens[-1]]
                read = self._tokenizer.decode(ids[index], skip_special_tokens=True)
                log.warning(
                    "The checkpoint reads %d tokens, so %r is cut to %r.", longest, texts[index], read
                )
        return ids

    def _as_input(self, picture: Array) -> torch.Tensor:
        side = self._towers.config.vision_config.image_size
        height, width, _ = picture.shape
        pixels = torch.tensor(picture).permute(2, 0, 1)[None]
        if self._intake.pads:
            pixels = functional.pad(pixels, (0, max(0, height - width), 0, max(0, width - height)))
        pixels = functional.interpolate(pixels, (side, side), mode="bicubic", antialias=True).to(self._device)
        mean, deviation = (
            255 * torch.tensor(own, device=self._device)[:, None, None] for own in self._intake[:2]
        )
        return ((pixels - mean) / deviation).to(self._kind)

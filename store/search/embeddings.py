"""Compares a phrase or an example with the stored views: roughly with all of them, and exactly with a few."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from sqlalchemy import Connection

from sightdb.detect.arrays import Float32s, Floats, Int8s, Ints
from sightdb.detect.neural.views import baselines, round_embeddings
from sightdb.detect.neural.weights import SHORTEST_PHRASE, fitted
from sightdb.detect.neural.windows import BOX_UNITS
from sightdb.detect.neural.words import prompted
from sightdb.store.catalog.names import has_everyday_word
from sightdb.store.catalog.registry import Checkpoint
from sightdb.store.catalog.views import StoredViews, stored_views
from sightdb.store.postgres.expressions import JOIN_FILES, int_array, raw
from sightdb.store.postgres.schema import SCHEMA

if TYPE_CHECKING:
    from sightdb.store.bank.view_index import ViewIndex

EmbedTexts = Callable[[Checkpoint, Sequence[str]], Floats]
"""Returns an image-text model's unit embeddings of texts."""

_MARGIN, _WIDE_MARGIN = 1.5, 5.0
"""How many standard errors are added to an estimate. A small store can afford to miss nothing."""
_NAME_OFFSET = 1.3
"""A name's prior goes with the whole reference, above a phrase's baseline, and with the detector's doubts."""
_SMALL_STORE_VIEWS = 20_000
_RESCORED_AT_ONCE = 4000
_GROUPS_PER_ENTRY = 8
_MAX_GAPS = 500

_HAS_FRAMES_IN_GAPS = f"""
    SELECT FROM unnest(%s::int8[], %s::int8[]) gap(after, before), LATERAL (
        SELECT FROM {SCHEMA}.frame r {JOIN_FILES}
        WHERE r.id > after AND r.id < before AND NOT f.missing LIMIT 1
    ) found LIMIT 1
"""


class RoundedEmbedding(NamedTuple):
    """A turned embedding, as `gain * cells`. Products of cells are exact in float32, in any order."""

    cells: Int8s
    gain: float

    @classmethod
    def of(cls, embedding: Floats) -> RoundedEmbedding:
        (cells,), (gain,) = round_embeddings(embedding[None])
        return cls(cells, float(gain))


def _prior(model: Checkpoint, text: str, query: RoundedEmbedding) -> float:
    """A word or two that are not everyday are a name, whose prior is low if it is obscure or misspelt."""
    from sightdb.detect.neural.reference import Reference  # It loads numba.

    as_phrase, is_name = (
        fitted().phrases.prior(text),
        len(text.split()) < SHORTEST_PHRASE and not has_everyday_word(text),
    )
    if not (is_name and (reference := Reference.shipped(model.digest))):
        return as_phrase
    (as_name,) = fitted().names.priors(
        reference.name_features(query.cells[None], np.array([query.gain], np.float32))
    )
    return min(as_phrase, float(as_name) - _NAME_OFFSET)


class BestViews(NamedTuple):
    """For each of some frames, in order of id, the view that suits a probe best."""

    frames: Ints
    evidence: Floats
    confidences: Floats
    boxes: Floats
    """In shares of the frame's sides."""


class Embeddings:
    """The store's views as one transaction sees them. Nothing is read or loaded until it is needed."""

    def __init__(self, home: Path, connection: Connection, embed_texts: EmbedTexts) -> None:
        self.connection, self._home, self._embed_texts = connection, home, embed_texts

    @functools.cached_property
    def stored(self) -> StoredViews | None:
        return stored_views(self.connection)

    @functools.cached_property
    def index(self) -> ViewIndex:
        from sightdb.store.bank.view_index import open_index  # It loads numba.

        assert self.stored
        embed = functools.partial(self._embed_texts, self.stored.model)
        return open_index(self._home, self.connection, self.stored, embed)

    def phrase(self, text: str) -> Probe:
        """Return the probe for some words. The store must have views."""
        assert self.stored
        (embedding,) = self._embed_texts(self.stored.model, [prompted(text)])
        query = RoundedEmbedding.of(embedding)
        return Probe(self, query, _prior(self.stored.model, text, query))

    def are_partial(self) -> bool:
        """Return whether some files have frames without views. It looks in the widest gaps of the index."""
        after, before = self.index.gaps
        widest = np.argsort(after - before)[:_MAX_GAPS]
        bounds = [int_array(after[widest]), int_array(before[widest])]
        return bool(raw(self.connection).execute(_HAS_FRAMES_IN_GAPS, bounds).rowcount)


@dataclass(frozen=True, eq=False)
class Probe:
    """What views are compared with: a phrase, or an example.

    A view's evidence for a phrase is their logit less the view's baseline. For an example it is their cosine
    similarity, which also stands in for the confidence.
    """

    embeddings: Embeddings
    query: RoundedEmbedding
    prior: float | None = None
    """A phrase's log odds with no evidence. An example has none."""

    @property
    def is_phrase(self) -> bool:
        return self.prior is not None

    def confidences(self, evidence: Floats) -> Float32s:
        if self.prior is None:
            return evidence.clip(0, 1).astype(np.float32)
        log_odds = self.prior + fitted().phrases.evidence * evidence.astype(np.float64)
        return np.asarray(1 / (1 + np.exp(-log_odds.clip(-80))), np.float32)

    def best_views(self, frames: Ints) -> BestViews:
        """Score frames exactly, from Postgres. Those without views are left out."""
        batches = np.array_split(np.unique(frames), len(frames) // _RESCORED_AT_ONCE + 1)
        return BestViews(*map(np.concatenate, zip(*map(self._best_views, batches), strict=True)))

    def _best_views(self, frames: Ints) -> BestViews:
        assert self.embeddings.stored
        owners, views = self.embeddings.stored.of_frames(self.embeddings.connection, frames)
        products = np.vecdot(views["cells"].astype(np.float32), self.query.cells.astype(np.float32))
        evidence = products * views["gain"] * self.query.gain - (baselines(views) if self.is_phrase else 0)
        order = np.lexsort((-evidence, owners))
        best = order[np.diff(owners, prepend=0) > 0]
        boxes = views["box"][best] / BOX_UNITS
        return BestViews(owners[best], evidence[best], self.confidences(evidence[best]), boxes)

    def shortlist(self, count: int) -> tuple[Ints, Float32s]:
        """Return the frames of the `count` likeliest views, best first, with likely bounds on confidences."""
        bounds = self._bounds
        # So many groups' maxima are a floor for so many views, and are quicker to partition than all views.
        groups = min(len(bounds), _GROUPS_PER_ENTRY * count)
        maxima = bounds[: len(bounds) // groups * groups].reshape(-1, groups).max(axis=0)
        lowest = np.partition(maxima, -count)[-count] if count < groups else -np.inf
        views = np.flatnonzero(bounds >= lowest)
        views = views[np.argsort(-bounds[views], kind="stable")[:count]]
        return self.embeddings.index.frames_of(views), self.confidences(bounds[views])

    @functools.cached_property
    def _bounds(self) -> Float32s:
        index = self.embeddings.index
        margin = _WIDE_MARGIN if len(index) <= _SMALL_STORE_VIEWS else _MARGIN
        return index.upper_bounds(self.query.cells * np.float32(self.query.gain), margin, self.is_phrase)

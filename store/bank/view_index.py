"""This machine's compact copy of the stored views, in LMDB, from which searches draw their shortlists.

The group `<checkpoint id>-<block>-<digest of the block's tokens>` has the codes of one block of frames. A
search encodes the blocks whose group is missing, so the copy follows any change to Postgres, even a restore.
The group `text` has the embedding of a typical text under each model's digest.
"""

import functools
import hashlib
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, cast

import lmdb
import numpy as np
from sqlalchemy import Connection, select

from sightdb.cores import available_cores
from sightdb.detect.arrays import Float32s, Floats, Ints
from sightdb.detect.neural import view_codes
from sightdb.detect.neural.view_codes import Codes
from sightdb.detect.neural.windows import rotation
from sightdb.errors import SightdbError
from sightdb.store.bank.environment import Environment, Transaction, environment
from sightdb.store.catalog.views import BLOCK_FRAMES, StoredViews, block_tokens
from sightdb.store.postgres.schema import identity

log = logging.getLogger(__name__)

FORMAT = 3
"""Part of the folder's name. Raise it when the layout of `Codes`, or `baselines`, changes."""

_TYPICAL_TEXTS = (
    "a photo of a dog",
    "a photo of a street",
    "a photo of food",
    "two people sitting at a table",
)
_ANNOUNCED_BLOCKS = 10

_Embed = Callable[[Sequence[str]], Floats]


def folder_of(home: Path, connection: Connection) -> Path:
    """Return the folder of a store's own index."""
    return home / f"views-{FORMAT}-{str(connection.scalar(select(identity)))[:8]}"


class ViewIndex:
    """The codes of the views that a transaction sees. Later changes to the copy do not affect it."""

    def __init__(self, blocks: Sequence[Codes], block_numbers: Sequence[int]) -> None:
        self._blocks, self._first_frames = blocks, np.multiply(block_numbers, BLOCK_FRAMES)
        self._starts = np.cumsum([0, *(len(codes.frames) for codes in blocks)])
        self._frame_offsets = np.concatenate([codes.frames for codes in blocks])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def upper_bounds(self, query: Floats, margin: float, less_baselines: bool) -> Float32s:
        """Return each view's estimated product with a turned query, plus `margin` standard errors."""
        bounds = np.empty(len(self), np.float32)

        def scan(codes: Codes, part: Float32s) -> None:
            view_codes.upper_bounds(codes, query, margin, part)
            if less_baselines:
                part -= codes.baselines

        with ThreadPoolExecutor(available_cores()) as threads:
            [*threads.map(scan, self._blocks, np.split(bounds, self._starts[1:-1]))]
        return bounds

    def frames_of(self, views: Ints) -> Ints:
        """Return the frame ids of the views at these places in `upper_bounds`."""
        blocks = np.searchsorted(self._starts, views, "right") - 1
        return np.asarray(self._first_frames[blocks] + self._frame_offsets[views])

    @functools.cached_property
    def gaps(self) -> tuple[Ints, Ints]:
        """The exclusive bounds of the ranges of frame ids that have no views."""
        firsts, lasts = [np.array([0, 2**62])], [np.array([0, 2**62])]
        for first_frame, codes in zip(self._first_frames, self._blocks, strict=True):
            if len(frames := codes.frames):
                jumps = np.flatnonzero(frames[1:] - frames[:-1] > 1)
                firsts += [first_frame + frames[:1], first_frame + frames[jumps + 1]]
                lasts += [first_frame + frames[jumps], first_frame + frames[-1:]]
        after, before = np.sort(np.concatenate(lasts))[:-1], np.sort(np.concatenate(firsts))[1:]
        return after[after + 1 < before], before[after + 1 < before]


def open_index(home: Path, connection: Connection, stored: StoredViews, embed_texts: _Embed) -> ViewIndex:
    """Bring the copy up to date and map it. A pooled connection keeps its index until the views change."""
    folder, tokens = folder_of(home, connection), block_tokens(connection)
    try:
        copy = environment(folder)
        state, index = connection.info.get(__name__, (None, None))
        if state != (copy, stored, tokens):
            index = _Loader(copy, connection, stored, embed_texts).load(tokens)
            connection.info[__name__] = (copy, stored, tokens), index
    except lmdb.Error as error:
        remedy = "see that its disk has room, and `sightdb check` will mend it"
        raise SightdbError(f"the index of embeddings in {folder} failed: {error}; {remedy}") from error
    return cast(ViewIndex, index)


class _Loader(NamedTuple):
    copy: Environment
    connection: Connection
    stored: StoredViews
    embed_texts: _Embed
    """The stored model's. Only the first encoding calls it."""

    def load(self, tokens: list[tuple[int, int, bytes]]) -> ViewIndex:
        current = {
            f"{checkpoint_id}-{block}-{hashlib.sha256(token).hexdigest()[:16]}": (checkpoint_id, block)
            for checkpoint_id, block, token in tokens
        }
        wanted = {group: place for group, place in current.items() if place[0] in self.stored.checkpoint_ids}
        present = _groups(self.copy.read())
        missing, stale = [group for group in wanted if group not in present], present - {*current, "text"}
        if len(missing) >= _ANNOUNCED_BLOCKS:
            log.info("Indexing embeddings, at about 15 s for a million frames; later searches reuse that.")
        for group in missing:
            data = self._encode(*wanted[group]).as_bytes()
            with self.copy.write() as writer:
                writer.put(group, {"codes": data})
                while stale:
                    writer.delete(stale.pop())
        # A search with another snapshot may have replaced a group meanwhile.
        present = _groups(reader := self.copy.read())
        blocks = [
            Codes.from_bytes(reader.get(group, ["codes"])[0], self.stored.model.dimensions)
            if group in present
            else self._encode(*place)
            for group, place in wanted.items()
        ]
        return ViewIndex(blocks, [block for _, block in wanted.values()])

    def _encode(self, checkpoint_id: int, block: int) -> Codes:
        frames, views = self.stored.of_block(self.connection, checkpoint_id, block)
        return view_codes.encode(views, (frames % BLOCK_FRAMES).astype(np.uint16), self._typical_text())

    def _typical_text(self) -> Floats:
        model = self.stored.model
        if f"text/{model.digest}" not in self.copy.read().keys():  # noqa: SIM118 - It is no mapping.
            typical = self.embed_texts(_TYPICAL_TEXTS).mean(axis=0) @ rotation(model.dimensions)
            with self.copy.write() as writer:
                writer.put("text", {model.digest: typical.astype(np.float32)})
        return self.copy.read().get("text", [model.digest])[0].view(np.float32)


def _groups(reader: Transaction) -> set[str]:
    return {key.partition("/")[0] for key in reader.keys()}  # noqa: SIM118

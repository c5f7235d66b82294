"""This machine's compact copy of the stored views, in LMDB, from which searches draw their shortlists.

The group `<checkpoint id>-<block>-<digest of the block's tokens>` has the codes of one block of frames. A
search encodes the blocks whose group is missing, so the copy follows any change to Postgres, even a restore.
The group `text` has the embedding of a typical text under each model's digest.
"""

import hashlib
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import lmdb
import numpy as np
from sqlalchemy import Connection, select

from sightdb.detect.arrays import Float32s, Floats, Ints
from sightdb.detect.neural import view_codes
from sightdb.detect.neural.view_codes import Codes
from sightdb.detect.neural.windows import rotation
from sightdb.errors import SightdbError
from sightdb.store.bank.environment import Environment, environment
from sightdb.store.catalog.views import BLOCK_FRAMES, StoredViews, block_tokens
from sightdb.store.postgres.schema import identity

log = logging.getLogger(__name__)

FORMAT = 1
"""Part of the folder's name. Raise it when the layout of `Codes`, or `baselines`, changes."""

_TYPICAL_TEXTS = (
    "a photo of a dog",
    "a photo of a street",
    "a photo of food",
    "two people sitting at a table",
)
_ANNOUNCED_BLOCKS = 10


def folder_of(home: Path, connection: Connection) -> Path:
    """Return the folder of a store's own index."""
    return home / f"views-{FORMAT}-{str(connection.scalar(select(identity)))[:8]}"


class ViewIndex:
    """The codes of the views that a transaction sees. Later changes to the copy do not affect it."""

    def __init__(
        self,
        home: Path,
        connection: Connection,
        stored: StoredViews,
        embed: Callable[[Sequence[str]], Floats],
    ) -> None:
        """`embed` gives the stored model's embeddings of texts. Only the first encoding calls it."""
        self._connection, self._stored, self._embed = connection, stored, embed
        tokens = block_tokens(connection)
        groups = {
            f"{key}-{block}-{hashlib.sha256(new).hexdigest()[:16]}": (key, block)
            for key, block, new in tokens
        }
        wanted = {group: place for group, place in groups.items() if place[0] in stored.checkpoint_ids}
        folder = folder_of(home, connection)
        try:
            # The pooled connection keeps the file mapped between searches.
            self._copy: Environment = environment(folder)
            connection.info[__name__] = self._copy
            self._blocks = self._load(wanted, {*groups, "text"})
        except lmdb.Error as error:
            remedy = "see that its disk has room, and `sightdb check` will mend it"
            raise SightdbError(f"the index of embeddings in {folder} failed: {error}; {remedy}") from error
        self._first_frames = np.array([block * BLOCK_FRAMES for _, block in wanted.values()])
        self._starts = np.cumsum([0, *(len(codes.frames) for codes in self._blocks)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def upper_bounds(self, query: Floats, margin: float, less_baselines: bool) -> Float32s:
        """Return each view's estimated product with a turned query, plus `margin` standard errors."""
        bounds = np.empty(len(self), np.float32)
        for codes, part in zip(self._blocks, np.split(bounds, self._starts[1:-1]), strict=True):
            view_codes.upper_bounds(codes, query, margin, part)
            if less_baselines:
                part -= codes.baselines
        return bounds

    def frames_of(self, views: Ints) -> Ints:
        """Return the frame ids of the views at these places in `upper_bounds`."""
        blocks = np.searchsorted(self._starts, views, "right") - 1
        offsets = np.concatenate([codes.frames for codes in self._blocks])
        return np.asarray(self._first_frames[blocks] + offsets[views])

    def gaps(self) -> tuple[Ints, Ints]:
        """Return the exclusive bounds of the ranges of frame ids that have no views."""
        firsts, lasts = [np.array([0, 2**62])], [np.array([0, 2**62])]
        for first_frame, codes in zip(self._first_frames, self._blocks, strict=True):
            if len(frames := codes.frames):
                jumps = np.flatnonzero(frames[1:] - frames[:-1] > 1)
                firsts += [first_frame + frames[:1], first_frame + frames[jumps + 1]]
                lasts += [first_frame + frames[jumps], first_frame + frames[-1:]]
        after, before = np.sort(np.concatenate(lasts))[:-1], np.sort(np.concatenate(firsts))[1:]
        return after[after + 1 < before], before[after + 1 < before]

    def _load(self, wanted: dict[str, tuple[int, int]], current: set[str]) -> list[Codes]:
        present = _groups(self._copy.read().keys())
        missing = [group for group in wanted if group not in present]
        if len(missing) >= _ANNOUNCED_BLOCKS:
            log.info("Indexing embeddings, at about 30 s for a million frames; later searches reuse that.")
        for group in missing:
            data = self._encode(*wanted[group]).as_bytes()
            with self._copy.write() as writer:
                writer.put(group, {"codes": data})
                for stale in present - current:
                    writer.delete(stale)
            present &= current
        reader, dimensions = self._copy.read(), self._stored.model.dimensions
        # A search with another snapshot may have replaced a group meanwhile.
        present = _groups(reader.keys())
        return [
            Codes.from_bytes(reader.get(group, ["codes"])[0], dimensions)
            if group in present
            else self._encode(*place)
            for group, place in wanted.items()
        ]

    def _encode(self, checkpoint_id: int, block: int) -> Codes:
        frames, views = self._stored.of_block(self._connection, checkpoint_id, block)
        return view_codes.encode(views, (frames % BLOCK_FRAMES).astype(np.uint16), self._typical_text())

    def _typical_text(self) -> Floats:
        model = self._stored.model
        if f"text/{model.digest}" not in self._copy.read().keys():  # noqa: SIM118 - It is no mapping.
            typical = self._embed(_TYPICAL_TEXTS).mean(axis=0) @ rotation(model.dimensions)
            with self._copy.write() as writer:
                writer.put("text", {model.digest: typical.astype(np.float32)})
        return self._copy.read().get("text", [model.digest])[0].view(np.float32)


def _groups(keys: list[str]) -> set[str]:
    return {key.partition("/")[0] for key in keys}

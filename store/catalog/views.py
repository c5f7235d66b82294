"""Reads the stored views: an image-text model's embeddings of frames and of their main objects."""

from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from sightdb.detect.arrays import Ints, Records
from sightdb.detect.neural.views import view_type
from sightdb.store.catalog.registry import Checkpoint
from sightdb.store.postgres.expressions import int_array, raw
from sightdb.store.postgres.schema import SCHEMA

GET_EMBEDDINGS = "run `sightdb class add --vocabulary everyday && sightdb index`"
"""The remedy for a store that has no views."""

_MODELS = f"""
    SELECT (array_agg(naming ORDER BY id DESC))[1], array_agg(id) FROM {SCHEMA}.checkpoint k,
    LATERAL (SELECT count(DISTINCT block) AS blocks FROM {SCHEMA}.view_token WHERE checkpoint_id = k.id) t
    WHERE naming IS NOT NULL AND EXISTS (
        SELECT FROM {SCHEMA}.view_token t, LATERAL (
            SELECT FROM {SCHEMA}.frame_views WHERE checkpoint_id = k.id
            AND frame_id BETWEEN t.block::int8 * %(size)s AND (t.block::int8 + 1) * %(size)s - 1 LIMIT 1
        ) v WHERE t.checkpoint_id = k.id)
    GROUP BY naming ->> 'digest' ORDER BY sum(blocks) DESC, max(id) DESC LIMIT 1
"""
_TOKENS = f"""
    SELECT checkpoint_id, block, string_agg(uuid_send(token), '' ORDER BY token) FROM {SCHEMA}.view_token
    GROUP BY 1, 2 ORDER BY 1, 2
"""

BLOCK_FRAMES = 1 << 13
"""The frame ids that share their `view_token`s. The triggers on `frame_views` rely on this number."""


class StoredViews(NamedTuple):
    """The views that one image-text model has made, beside any of the detectors with these ids."""

    model: Checkpoint
    checkpoint_ids: list[int]

    def of_frames(self, connection: Connection, frames: Ints) -> tuple[Ints, Records]:
        """Return some frames' `view_type` records in order of frame, and the id of each one's frame."""
        among = f"frame_id = ANY('{int_array(frames)}'::int8[])"
        return self._read(
            connection, f"{among} AND checkpoint_id + 0 = ANY('{int_array(self.checkpoint_ids)}')"
        )

    def of_block(self, connection: Connection, checkpoint_id: int, block: int) -> tuple[Ints, Records]:
        """Do as `of_frames` for a block of frames, with one detector."""
        among = f"frame_id >= {block * BLOCK_FRAMES} AND frame_id < {(block + 1) * BLOCK_FRAMES}"
        return self._read(connection, f"{among} AND checkpoint_id = {checkpoint_id}")

    def _read(self, connection: Connection, condition: str) -> tuple[Ints, Records]:
        query = (
            f"SELECT frame_id, views FROM {SCHEMA}.frame_views WHERE {condition} ORDER BY 1, checkpoint_id"
        )
        rows = raw(connection).execute(query, binary=True, prepare=False).fetchall()
        record = view_type(self.model.dimensions)
        frames = np.array([frame for frame, _ in rows], np.int64)
        counts = np.array([len(views) for _, views in rows], np.int64) // record.itemsize
        return frames.repeat(counts), np.frombuffer(b"".join(views for _, views in rows), record)


def stored_views(connection: Connection) -> StoredViews | None:
    """Return the views that searches use, if there are any: those of the model that has seen the most."""
    for model, checkpoint_ids in raw(connection).execute(_MODELS, {"size": BLOCK_FRAMES}):
        return StoredViews(Checkpoint(**model), checkpoint_ids)
    return None


def block_tokens(connection: Connection) -> list[tuple[int, int, bytes]]:
    """Return each block's checkpoint id, its number, and bytes that are new after any change to its views."""
    return raw(connection).execute(_TOKENS, binary=True).fetchall()

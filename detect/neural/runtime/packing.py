"""Packs many texts into one sequence for a causal encoder, so that a shared prefix is computed once.

Each distinct prefix becomes one token, which attends to its own prefixes only. The result is exactly that of
encoding each text alone, and "a photo of a dog" costs two tokens instead of seven.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from sightdb.detect.neural.runtime.sessions import Inputs

_TOKENS_A_PACK = 192  # Attention grows with the square of this.


def pack_texts(texts: Iterable[Sequence[int]]) -> Iterator[Inputs]:
    """Yield the encoder's inputs for consecutive runs of the texts, which are given as token ids."""
    rows: dict[tuple[int, ...], int] = {}
    ends: list[int] = []
    for ids in texts:
        for length in range(1, len(ids) + 1):
            rows.setdefault(tuple(ids[:length]), len(rows))
        ends.append(rows[tuple(ids)])
        if len(rows) >= _TOKENS_A_PACK:
            yield _as_inputs(rows, ends)
            rows, ends = {}, []
    if ends:
        yield _as_inputs(rows, ends)


def _as_inputs(rows: dict[tuple[int, ...], int], ends: list[int]) -> Inputs:
    mask = np.eye(len(rows), dtype=np.bool_)
    for prefix, row in rows.items():
        if len(prefix) > 1:
            mask[row] |= mask[rows[prefix[:-1]]]
    return {
        "ids": np.array([[prefix[-1] for prefix in rows]]),
        "positions": np.array([len(prefix) - 1 for prefix in rows]),
        "mask": mask,
        "ends": np.array(ends),
    }

"""Winner-take-all hashes (Dean et al. 2013, section 3.1), for windows and filters alike."""

import functools

import numpy as np

from sightdb.detect.arrays import Ints, UInt8s, UInt32s
from sightdb.detect.kernels.jit import kernel


@functools.cache
def permutation_heads(coordinates: int, k: int, w: int, m: int) -> Ints:
    """Return the first k indices of m * w fixed permutations of the coordinates, shaped (m, w, k)."""
    # NumPy keeps this generator's stream fixed for ever, which stored buckets rely on.
    rng, rounds = np.random.RandomState(2013), -(-m * w // (coordinates // k))
    drawn = [rng.permutation(coordinates)[: coordinates // k * k] for _ in range(rounds)]
    return np.concatenate(drawn)[: m * w * k].reshape(m, w, k)


@kernel
def hash_band(values: UInt8s, offsets: Ints, keys: UInt32s, strengths: UInt32s) -> None:
    """Fill uint32 `keys` with one band of neighbouring vectors, and `strengths` with their winners' sums.

    Vector i has the byte `values[offsets[j, c] + i]` as coordinate c of hash j. A key is its w winners as
    digits in base k; the first of equals wins. The loops run across vectors and have no branch.
    """
    count, k = len(keys), np.uint32(offsets.shape[1])
    best, winner = np.empty(count, np.uint8), np.empty(count, np.uint8)
    keys[:], strengths[:] = 0, 0
    for places in offsets:
        best[:], winner[:] = 0, 0
        for c in range(0, k, 2):
            first, second = values[places[c] :], values[places[c + 1] :]
            first_id, second_id = np.uint8(c), np.uint8(c + 1)
            for i in range(count):
                a, b, top, leader = first[i], second[i], best[i], winner[i]
                pair, challenger = max(a, b), second_id if b > a else first_id
                winner[i] = challenger if pair > top else leader
                best[i] = max(pair, top)
        for i in range(count):
            keys[i] = np.uint32(keys[i] * k) + winner[i]
            strengths[i] += best[i]

"""The vote's shortlist beside Faiss: how many of a template's five best places each has among its 120.

Both see the same sketch cells and the same places. For Faiss a place is the cells under one shape of root,
reduced to the axes that best keep the products with other templates of that shape. Its time is that of the
search alone, without reducing, encoding or indexing a photo's places. The vote's includes the shortlisting.
"""

import itertools
from collections import Counter

import faiss
import numba
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.baseline import timed
from benchmarks.inputs import photos
from benchmarks.searches import scene_of, segments, store_parser
from benchmarks.stand_ins import PREFIX
from sightdb import Library, Settings
from sightdb.detect.arrays import Array
from sightdb.detect.dpm.proposers.sketch.cascade import CascadeBudget
from sightdb.detect.dpm.proposers.sketch.features import Sketch, sketch_picture
from sightdb.detect.dpm.proposers.sketch.proposer import accumulate_votes, atom_planes
from sightdb.detect.dpm.proposers.sketch.shortlist import shortlist, start_vote_map
from sightdb.detect.dpm.pyramid import root_places
from sightdb.detect.kernels.channels import CHANNELS

BEST, KEPT = 5, CascadeBudget.of(1).places
INDEXES = [
    (64, "Flat", ""), (128, "HNSW16", "efSearch=200"),
    (192, "IVF128,PQ96x4fs", "nprobe=64"), (384, "IVF128,PQ192x4fs", "nprobe=64"),
    (64, "PQ32x4fs", ""), (128, "PQ64x4fs", ""), (256, "PQ128x4fs", ""), (320, "PQ160x4fs", ""),
    (384, "PQ192x4fs", ""), (512, "PQ128x4fs", ""), (512, "PQ256x4fs", ""),
]  # fmt: skip
"""Dimensions, factory string and search parameters."""
_QUERIES = 200


def windows(sketch: Sketch, component: np.void) -> tuple[Array, Array]:
    """The even places as `side * cells + cell`, and the centred cells under each."""
    places, under, cells = [], [], sketch.cells.reshape(-1, CHANNELS)
    for side, grid in itertools.product(range(2), sketch.grids):
        even = (
            side * sketch.cells.shape[1]
            + grid["first"]
            + np.arange(0, root_places(grid, component)[0] * grid["stride"], 2)
        )
        offsets = np.arange(component["rows"])[:, None] * grid["stride"] + np.arange(component["cols"])
        places.append(even)
        under.append(cells[even[:, None] + offsets.ravel()].reshape(len(even), offsets.size * CHANNELS))
    return np.concatenate(places), np.concatenate(under).astype(np.float32) - 32


@numba.njit
def by_votes(sketch: Sketch, planes: Array, components: Array, templates: Array, terms: Array) -> Array:
    votes = np.empty((1, 2, 2 * planes.shape[2]), np.int8)
    found = np.zeros((len(terms), KEPT), np.int64)
    for c in range(len(terms)):
        spans = start_vote_map(sketch, components[c], templates[c], 0.0, votes[0])
        accumulate_votes(sketch.grids, spans.reshape(1, -1), planes, terms, np.arange(c, c + 1), votes)
        for i, place in enumerate(shortlist(sketch, components[c], spans, votes[0], KEPT)):
            found[c, i] = place.side * sketch.cells.shape[1] + place.cell
    return found


def reduction(sample: Array, templates: Array) -> tuple[Array, Array]:
    """Matrices for places and for templates, best axes first, that share the variance evenly."""
    variances, axes = np.linalg.eigh(np.cov(sample.T, dtype=np.float32))
    root = np.sqrt(variances.clip(0) + 1)
    _, strengths, views = np.linalg.svd(templates @ axes * root, full_matrices=False)
    share = np.sqrt(strengths / strengths[0])
    return (axes / root) @ views.T * share, (axes * root) @ views.T / share


def main() -> None:
    options = store_parser(__doc__)
    options.add_argument("--photos", type=int, default=5)
    arguments = options.parse_args()
    with Library(arguments.home, "") as library:
        held = [
            own.proposer
            for own in segments(library, Settings("sketch"), [f"{PREFIX}{n}" for n in range(16_000)])
        ]
    tables = [(own, c) for own in held for c in range(len(own.codes))]
    shapes = [own.models.components[c][["rows", "cols"]].item() for own, c in tables]
    ((shape, _),) = Counter(shapes).most_common(1)
    tables = [*itertools.compress(tables, map(shape.__eq__, shapes))]
    components, rows, terms = (
        np.array(own)
        for own in zip(
            *(
                (own.models.components[c], own.templates.table[c], own.codes[c])
                for own, c in tables[:_QUERIES]
            ),
            strict=True,
        )
    )
    weights = np.array(
        [
            own.templates.weights[own.templates.table[c]["first_cell"] :][: shape[0] * shape[1]].ravel()
            / own.templates.table[c]["unit"]
            for own, c in tables
        ],
        np.float32,
    )
    training = [
        sketch_picture(scene_of(entry.path)[1]) for entry in photos(arguments.dataset, "trainval")[:40]
    ]
    sample = np.concatenate([windows(sketch, components[0])[1][::31] for sketch in training])
    for_places, for_templates = reduction(sample, weights[_QUERIES:])

    indexes, results = {}, Counter()
    for size, kind, tuning in INDEXES:
        turn = np.linalg.qr(np.random.default_rng(0).normal(size=(size, size)))[0].astype(np.float32)
        index = faiss.index_factory(size, kind, faiss.METRIC_INNER_PRODUCT)
        index.train(sample[::2] @ (for_places[:, :size] @ turn))
        faiss.ParameterSpace().set_index_parameters(index, tuning)
        indexes[f"{size}-d {kind} {tuning}"] = index, turn
    with threadpool_limits(1):
        for entry in photos(arguments.dataset)[: arguments.photos]:
            scene = scene_of(entry.path)[1]
            sketch, planes = scene.once(sketch_picture), scene.once(atom_planes)
            places, under = windows(sketch, components[0])
            best = places[np.argpartition(-weights[:_QUERIES] @ under.T, BEST)[:, :BEST]]
            reduced = under @ for_places[:, :512]
            queries = weights[:_QUERIES] @ for_templates[:, :512]
            by_votes(sketch, planes, components[:1], rows[:1], terms[:1])
            found = {"votes": timed(by_votes, sketch, planes, components, rows, terms)}
            for name, (index, turn) in indexes.items():
                index.reset()
                index.add(reduced[:, : len(turn)] @ turn)
                seconds, (_, nearest) = timed(index.search, queries[:, : len(turn)] @ turn, KEPT)
                found[name] = seconds, places[nearest]
            for name, (seconds, kept) in found.items():
                results.update(
                    {
                        (name, "us"): 1e6 * seconds / _QUERIES,
                        (name, "recall"): (best[..., None] == kept[:, None]).any(axis=2).mean(),
                    }
                )
    print(f"Faiss {faiss.__version__} ({faiss.get_compile_options().strip()}); templates of {shape} cells")
    for name in ("votes", *indexes):
        spent, recall = (results[name, figure] / arguments.photos for figure in ("us", "recall"))
        print(f"{name:36}{spent:8.1f} us  recall {recall:.3f}")


if __name__ == "__main__":
    main()

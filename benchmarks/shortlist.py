"""The vote's shortlist beside Faiss: how many of a template's five best places each has among its 120.

Both see the same sketch cells and the same places. For Faiss a place is the cells under one shape of root,
reduced to the axes that best keep the products with other templates of that shape. Its time is that of the
search alone, without reducing, encoding or indexing a photo's places. The vote's includes the shortlisting.
"""

import itertools
from collections import Counter, defaultdict

import faiss
import numba
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.baseline import timed
from benchmarks.inputs import photos
from benchmarks.searches import open_scorer, read_photo, scene_of, store_parser, timed_score
from benchmarks.stand_ins import first_stand_ins
from sightdb import Library, Settings
from sightdb.detect.arrays import Float32s, Floats, Ints, Records, UInt8s
from sightdb.detect.dpm.proposers.sketch.cascade import CascadeBudget
from sightdb.detect.dpm.proposers.sketch.features import Sketch, sketch_picture
from sightdb.detect.dpm.proposers.sketch.proposer import atom_planes
from sightdb.detect.dpm.proposers.sketch.shortlist import (
    VoteRow,
    best_places,
    new_shortlists,
    offer,
    restart,
    vote_count,
)
from sightdb.detect.dpm.proposers.sketch.votes import new_vote_map, vote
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


def windows(sketch: Sketch, component: np.void) -> tuple[Ints, Float32s]:
    """Return the even places as `side * cells + cell`, and the centred cells under each."""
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
def by_votes(sketch: Sketch, planes: UInt8s, components: Records, codes: Ints) -> Ints:
    vote_map, lists = new_vote_map(planes), new_shortlists(1, KEPT)
    found = np.zeros((len(codes), KEPT), np.int64)
    for c, component in enumerate(components):
        restart(lists, 0, -np.inf)
        for index in range(len(sketch.grids) - 1, -1, -1):
            grid = sketch.grids[index]
            count = vote_count(grid, component)
            vote(planes, codes[c], grid, count, 0.0, -np.inf, vote_map)
            for side in range(2):
                offer(lists, 0, vote_map.votes[side], count, VoteRow(index, side, grid.first, 256, 0))
        for i, place in enumerate(best_places(lists, 0)):
            found[c, i] = place.side * sketch.cells.shape[1] + place.cell
    return found


def reduction(sample: Float32s, templates: Float32s) -> tuple[Floats, Floats]:
    """Return matrices for places and for templates, best axes first, that share the variance evenly."""
    variances, axes = np.linalg.eigh(np.cov(sample.T, dtype=np.float32))
    root = np.sqrt(variances.clip(0) + 1)
    _, strengths, views = np.linalg.svd(templates @ axes * root, full_matrices=False)
    share = np.sqrt(strengths / strengths[0])
    return (axes / root) @ views.T * share, (axes * root) @ views.T / share


def main() -> None:
    options = store_parser(__doc__)
    options.add_argument("--photos", type=int, default=5)
    options.add_argument(
        "--templates", type=int, default=200, help="to search for; the others choose the axes"
    )
    arguments = options.parse_args()
    count, first_photo = arguments.templates, read_photo(photos(arguments.dataset)[0].path)
    with Library(arguments.home, "") as library:
        scorer = open_scorer(library, Settings("sketch"), first_stand_ins(library, 16_000))
        proposers = [segment.proposer for segment in timed_score(scorer, first_photo).segments]
    by_shape = defaultdict(list)
    for proposer in proposers:
        for component, row, code in zip(
            proposer.models.components, proposer.templates.table, proposer.codes, strict=True
        ):
            height, width = shape = component[["rows", "cols"]].item()
            cells = proposer.templates.weights[row["first_cell"] :][: height * width]
            by_shape[shape].append((component, code, cells.ravel() / row["unit"]))
    shape = max(by_shape, key=lambda shape: len(by_shape[shape]))
    components, codes = (np.array(column) for column in [*zip(*by_shape[shape][:count], strict=True)][:2])
    weights = np.array([template for *_, template in by_shape[shape]], np.float32)
    training = [
        sketch_picture(scene_of(read_photo(entry.path)))
        for entry in photos(arguments.dataset, "trainval")[:40]
    ]
    sample = np.concatenate([windows(sketch, components[0])[1][::31] for sketch in training])
    for_places, for_templates = reduction(sample, weights[count:])

    indexes, results = {}, Counter()
    for size, kind, tuning in INDEXES:
        turn = np.linalg.qr(np.random.default_rng(0).normal(size=(size, size)))[0].astype(np.float32)
        index = faiss.index_factory(size, kind, faiss.METRIC_INNER_PRODUCT)
        index.train(sample[::2] @ (for_places[:, :size] @ turn))
        faiss.ParameterSpace().set_index_parameters(index, tuning)
        indexes[f"{size}-d {kind} {tuning}"] = index, turn
    with threadpool_limits(1):
        for entry in photos(arguments.dataset)[: arguments.photos]:
            scene = scene_of(read_photo(entry.path))
            sketch, planes = scene.once(sketch_picture), scene.once(atom_planes)
            places, under = windows(sketch, components[0])
            best = places[np.argpartition(-weights[:count] @ under.T, BEST)[:, :BEST]]
            reduced = under @ for_places[:, :512]
            queries = weights[:count] @ for_templates[:, :512]
            by_votes(sketch, planes, components[:1], codes[:1])
            found = {"votes": timed(by_votes, sketch, planes, components, codes)}
            for name, (index, turn) in indexes.items():
                index.reset()
                index.add(reduced[:, : len(turn)] @ turn)
                seconds, (_, nearest) = timed(index.search, queries[:, : len(turn)] @ turn, KEPT)
                found[name] = seconds, places[nearest]
            for name, (seconds, kept) in found.items():
                results.update(
                    {
                        (name, "us"): 1e6 * seconds / count,
                        (name, "recall"): (best[..., None] == kept[:, None]).any(axis=2).mean(),
                    }
                )
    print(f"Faiss {faiss.__version__} ({faiss.get_compile_options().strip()}); templates of {shape} cells")
    for name in ("votes", *indexes):
        spent, recall = (results[name, figure] / arguments.photos for figure in ("us", "recall"))
        print(f"{name:36}{spent:8.1f} us  recall {recall:.3f}")


if __name__ == "__main__":
    main()

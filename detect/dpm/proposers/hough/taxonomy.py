"""Clusters classes by the leaves that they share, and prunes a patch's classes by that taxonomy."""

import numpy as np

from sightdb.detect.arrays import Bools, Float32s, Float64s, Floats
from sightdb.detect.dpm.proposers.hough.channels import CELL_PX
from sightdb.detect.dpm.proposers.hough.forest import Taxonomy, Tree, first_run
from sightdb.detect.kernels.jit import kernel

_NEAR_CELLS = 10 / CELL_PX
_ALPHA = 1.18  # The paper's is 1.5, for weights that are not square roots.


@kernel
def sharing_sums(tree: Tree, classes: int) -> Float64s:
    """Return the sums of the paper's (10) and (11), before rows are normalised: (2, classes, classes)."""
    sums = np.zeros((2, classes, classes))
    for leaf in tree.nodes:
        runs = tree.runs[first_run(leaf) : leaf.threshold] if leaf.next < 0 else tree.runs[:0]
        for run in runs:
            for other in runs:
                near = 0
                for g in tree.votes[run.first : run.first + run.count]:
                    for h in tree.votes[other.first : other.first + other.count]:
                        near += (np.int64(g.y) - h.y) ** 2 + (np.int64(g.x) - h.x) ** 2 < _NEAR_CELLS**2
                sums[0, run.label, other.label] += run.count * other.weight
                sums[1, run.label, other.label] += near * other.weight / other.count
    return sums


def cluster(sharing: Floats) -> Taxonomy:
    """Build a taxonomy from a (classes, classes) sharing matrix, by complete linkage on the paper's (12)."""
    from scipy.cluster.hierarchy import linkage

    classes = len(sharing)
    parents, linkages = np.full(2 * classes - 1, -1), np.zeros(2 * classes - 1)
    distances = (1 - (sharing + sharing.T) / 2)[np.triu_indices(classes, 1)]
    merges = linkage(distances, "complete") if classes > 1 else ()
    for node, (left, right, distance, _) in enumerate(merges, classes):
        parents[[int(left), int(right)]], linkages[node] = node, distance
    return Taxonomy(parents, linkages)


def retained_classes(taxonomy: Taxonomy, weights: Float32s) -> Bools:
    """Flag the (..., classes) weights whose every ancestor has its share of the total (section 4.4)."""
    classes, parents = weights.shape[-1], taxonomy.parents
    under = np.eye(classes, len(parents), dtype=np.float32)
    for node, parent in enumerate(parents[:-1]):
        under[:, parent] += under[:, node]
    costs = np.append(taxonomy.linkages[:-1], 1)[parents]
    # With few classes the paper's share would be over a half, and so keep at most one.
    shares = np.minimum(_ALPHA * costs / classes, 0.3).astype(np.float32)
    falls_short = weights.reshape(-1, classes) @ (under - shares) < 0
    kept: Bools = falls_short.astype(np.float32) @ under.T == 0
    return kept.reshape(weights.shape)

"""The Hough forest: its kernels beside plain twins, and growing and using one."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.stats import entropy

from sightdb import ForestRecipe, HoughSettings, Settings, SightdbError, SweepReport
from sightdb.detect.dpm.proposers.hough import channels, taxonomy
from sightdb.detect.dpm.proposers.hough.forest import VOTE, descend
from sightdb.detect.dpm.proposers.hough.growing import Measures, grow
from sightdb.detect.dpm.resize import as_planes
from sightdb.detect.geometry import iou
from tests import made
from tests.cli.test_cli import invoke

HOUGH = Settings("hough")


def random_tree(seed, measures=Measures(1.0, 3.0, True), count=400):  # noqa: B008
    """Three classes and background. Channel 0 tells objects from background, and 1 the first class."""
    rng = np.random.default_rng(seed)
    labels = np.sort(rng.integers(0, 4, count)).astype("u1")
    patches = rng.integers(0, 30, (count, 64, 16), "u1")
    patches[labels == 3, :32, 0] += 100
    patches[labels == 0, :32, 1] += 100
    votes = rng.integers(0, 12, (count, 4), "u1").view(VOTE)[:, 0]
    patches = patches.reshape(count, -1)
    return grow(patches, labels, votes, patches[labels == 3], 3, measures, seed), patches, labels, votes


def leaf_of(tree, patch):
    node = tree.nodes[0]
    while node["next"] >= 0:
        node = tree.nodes[node["next"] + (int(patch[node["a"]]) - int(patch[node["b"]]) >= node["threshold"])]
    return node


def runs_of(tree, leaf):
    return tree.runs[int(leaf["a"]) + (int(leaf["b"]) << 16) : leaf["threshold"]]


def votes_of(tree, run):
    return tree.votes[run["first"] : run["first"] + run["count"]]


@given(st.integers(0, 1000))
def test_every_patch_s_vote_lies_in_the_leaf_that_it_reaches(seed):
    tree, patches, labels, votes = random_tree(seed)
    for patch, label, vote in zip(patches[labels < 3], labels, votes, strict=False):
        (run,) = (entry for entry in runs_of(tree, leaf_of(tree, patch)) if entry["label"] == label)
        assert vote in votes_of(tree, run)
    cells = np.random.default_rng(seed).integers(0, 130, (15, 17, 16), "u1")
    places, leaves = [*itertools.product(range(8), range(10))], np.empty(80, "i4")
    descend(tree.nodes, cells.ravel(), 17 * 16, np.array([(y * 17 + x) * 16 for y, x in places]), leaves)
    assert tree.nodes[leaves].tolist() == [
        leaf_of(tree, cells[y : y + 8, x : x + 8].ravel()).item() for y, x in places
    ]


@pytest.mark.parametrize("weights", [(1, 1), (0, 1), (1, 3)], ids=["4", "7", "9"])
@pytest.mark.parametrize("by_class", [False, True], ids=["5", "6"])
def test_a_split_is_the_best_by_the_paper_s_measures(weights, by_class):
    """Only one byte varies, so that the tests that can be drawn are few, and all can be tried here."""

    def class_cost(labels, _):
        counts = np.bincount(labels, minlength=4)
        between, among = (
            group.sum() * entropy(group + 1e-12)
            for group in (np.array([counts[:3].sum(), counts[3]]), counts[:3])
        )
        return weights[0] * among + weights[1] * between

    def location_cost(labels, places):
        groups = [places[labels == group] for group in range(3)] if by_class else [places[labels < 3]]
        return sum(np.var(group, axis=0).sum() * len(group) for group in groups if len(group))

    kinds = set()
    for seed in range(16):
        rng = np.random.default_rng(seed)
        labels = np.sort(rng.integers(0, 4, 90)).astype("u1")
        levels = rng.integers(0, 5, 90)
        votes = rng.integers(0, 40, (90, 4), "u1").view(VOTE)[:, 0]
        patches = np.zeros((90, 1024), "u1")
        patches[:, :512] = levels[:, None]
        tree = grow(patches, labels, votes, patches[:9], 3, Measures(*map(float, weights), by_class), seed)
        places, root = np.column_stack([votes["y"], votes["x"]]), tree.nodes[0]
        chosen = patches[:, root["a"]].astype(int) - patches[:, root["b"]] < root["threshold"]
        best = set()
        for cost in (class_cost, location_cost):
            totals = [
                sum(cost(labels[group], places[group]) for group in (left, ~left))
                for left in (chosen, *(levels < n for n in range(1, 5)))
            ]
            best |= {cost} if totals[0] <= min(totals) + 1e-3 else set()
        assert best
        kinds |= best if len(best) == 1 else set()
    assert kinds == {class_cost, location_cost}


def test_sharing_follows_its_equations():
    tree, expected = random_tree(0)[0], np.zeros((2, 3, 3))
    for leaf in tree.nodes[tree.nodes["next"] < 0]:
        for run, other in itertools.product(runs_of(tree, leaf), repeat=2):
            for g, h in itertools.product(votes_of(tree, run).tolist(), votes_of(tree, other).tolist()):
                near = 2 * np.hypot(g[0] - h[0], g[1] - h[1]) < 10
                expected[:, run["label"], other["label"]] += (
                    np.array([1, near]) * other["weight"] / other["count"]
                )
    assert taxonomy.sharing_sums(tree, 3) == pytest.approx(expected, rel=1e-5)
    assert taxonomy.cluster(expected[0] / expected[0].sum(axis=1)[:, None]).parents.tolist() == [
        4,
        3,
        3,
        4,
        -1,
    ]


@given(st.integers(0, 1000), st.integers(1, 12))
def test_pruning_keeps_what_a_walk_down_the_taxonomy_does(seed, classes):
    rng = np.random.default_rng(seed)
    tree = taxonomy.cluster(rng.dirichlet(np.ones(classes), classes))
    weights = rng.dirichlet(np.ones(classes) / 3)

    def under(node):
        return (
            [node]
            if node < classes
            else [label for child in np.flatnonzero(tree.parents == node) for label in under(child)]
        )

    def walk(node, linkage):
        if weights[under(node)].sum() < min(1.18 * linkage / classes, 0.3):
            return []
        cost = 1 if tree.parents[node] < 0 else tree.linkages[node]
        return (
            [node]
            if node < classes
            else [label for child in np.flatnonzero(tree.parents == node) for label in walk(child, cost)]
        )

    assert np.flatnonzero(taxonomy.retained_classes(tree, weights.astype("f4"))).tolist() == sorted(
        walk(2 * classes - 2, 1)
    )


def test_channels_see_an_edge_and_a_colour():
    pixels = np.zeros((40, 40, 3), np.uint8)
    pixels[:, 20:] = 200, 0, 0
    planes = as_planes(pixels)
    cells = channels.channels(planes)
    assert (cells[9, 9, :9].argmax(), cells[9, 9, 11], cells[9, 0, :12].max()) == (0, 0, 0)
    assert cells[9, [0, -1], 12:15].tolist() == [[0, 128, 128], [50, 228, 178]]
    enlarged = np.asarray(Image.fromarray(pixels).resize((80, 80), Image.Resampling.BILINEAR))
    assert channels.rescaled(planes, 2) == pytest.approx(as_planes(enlarged), abs=1)


def test_a_forest_is_grown_shown_and_searched_with(shapes, database, photos, tmp_path, caplog):
    with pytest.raises(SightdbError, match="no Hough forest; see `sightdb forest train`"):
        shapes.detect(photos / "ring.png", settings=HOUGH)
    dataset = made.box_table(tmp_path / "set", {"ring": 10, "cross": 10})
    assert invoke("forest", "train", dataset, "--trees", 2).stdout.split()[2:] == ["cross", "ring"]
    assert shapes.sql("select effort, outcome, classes from training_runs").rows == [("forest", "done", 2)]
    assert shapes.sql("select class from taxonomy where parent = 2 order by 1").rows == [
        ("cross",),
        ("ring",),
    ]
    assert shapes.sql(
        "select distinct round(sum(appearance)::numeric, 6) from sharing group by class"
    ).rows == [(1,)]
    assert (
        json.loads(invoke("forest", "show", "--draw", tmp_path / "a.png", "--format", "json").stdout)["trees"]
        == 2
    )
    assert Image.open(tmp_path / "a.png").width > 1000

    made.register(database, "cross", names=["stranger"])
    pictures = sorted(photos.iterdir())
    exact = shapes.detect(pictures, settings=Settings("exact"))
    for prune in (True, False):
        assert shapes.detect(pictures, settings=Settings("hough", hough=HoughSettings(prune))) == exact
    assert (len(exact), "`sketch` searches for them: stranger" in caplog.text) == (3, True)
    unverified = Settings("hough", hough=HoughSettings(verify=False))
    best = shapes.detect(photos / "ring.png", classes="ring", settings=unverified, min_confidence=0)[0]
    assert iou(np.array([best.box]), np.array([made.BOX])) > 0.5
    assert shapes.evaluate(dataset, settings=unverified).map > 0.7
    assert shapes.sql("table class_ap").rows == []
    with pytest.raises(SightdbError, match="only verified scores"):
        shapes.index(photos, settings=unverified)

    assert (shapes.index(photos, settings=HOUGH), shapes.check()) == (SweepReport(2, 2, 3), [])
    shapes.train_forest(dataset, classes="ring", recipe=ForestRecipe(1, 7, 5))
    assert shapes.index(photos, settings=HOUGH) == SweepReport(2, 2, 3)
    with (dataset / "boxes.csv").open("a") as table:
        table.write("\nring-0.png,hair,900,900,990,990\n")
    with pytest.raises(SightdbError, match="no object of 'hair' gives a patch"):
        shapes.train_forest(dataset, recipe=ForestRecipe(1))

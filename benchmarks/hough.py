"""`hough` beside `exact` and `sketch` in a store that has a forest; and how forests grow with classes."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from benchmarks.baseline import baseline_seconds, timed
from benchmarks.inputs import parser, photos
from benchmarks.searches import mean_ap, open_scorer, read_photo, timed_score
from sightdb import ForestRecipe, HoughSettings, Library, Recipe, Settings
from sightdb.detect.dpm.proposers.hough.voting import vote
from sightdb.indexer.datasets import read_dataset
from sightdb.indexer.engines.dpm import forest_training
from sightdb.indexer.evaluation.matching import EVALUATED_FALSE_ALARMS, PictureDetections
from sightdb.indexer.training_runs.training_set import labels_in, make_training_set

SEARCHES = {
    **{mode: Settings(mode) for mode in ("exact", "sketch", "wta", "hough")},
    "hough, not pruned": Settings("hough", hough=HoughSettings(prune=False)),
    "hough, half the hypotheses": Settings("hough", budget=2.5),
    "hough, not verified": Settings("hough", hough=HoughSettings(verify=False)),
    "hough, neither": Settings("hough", hough=HoughSettings(False, False)),
}
_FILTERS, _TIMED_EVERY = 960, 25


class PhotoResult(NamedTuple):
    baseline_seconds: float
    """NaN where it was not measured."""
    counts: list[int]
    """Votes with the taxonomy and without, and hypotheses."""
    seconds: dict[str, float]
    found: dict[str, PictureDetections]


def accuracy(dataset: Path, home: Path, count: int) -> None:
    entries = photos(dataset)[:count]
    with Library(home, "") as library, threadpool_limits(1), ThreadPoolExecutor(2) as threads:
        scorers = {
            name: open_scorer(library, settings, None, EVALUATED_FALSE_ALARMS)
            for name, settings in SEARCHES.items()
        }
        voter = timed_score(scorers["hough"], read_photo(entries[0].path)).segments[0].proposer.voter

        def measure(number: int) -> PhotoResult:
            picture = read_photo(entries[number].path)
            pixels = picture.at_least(Settings().min_pixels).pixels
            baseline = baseline_seconds(pixels, _FILTERS) if number % _TIMED_EVERY == 0 else np.nan
            votes = [vote(voter.forest, pixels, prune).cast for prune in (True, False)]
            result = PhotoResult(baseline, [*votes, len(voter.best_peaks(pixels))], {}, {})
            for name, scorer in scorers.items():
                result.seconds[name], detections = timed(scorer.score, picture)
                result.found[name] = PictureDetections.of(picture.size, detections)
            return result

        for scorer in scorers.values():
            scorer.warm_up()
        results = [*threads.map(measure, range(len(entries)))]
        baseline, points = np.nanmean([result.baseline_seconds for result in results]), {}
        for name, scorer in scorers.items():
            seconds = np.mean([result.seconds[name] for result in results])
            ap = mean_ap(library, scorer, entries, [result.found[name] for result in results])
            points[name] = seconds, ap
            print(f"{name:28} mAP {ap:.3f}, {seconds:.3f} s, {seconds / baseline:.2f} B")
    counts = np.mean([result.counts for result in results], axis=0)
    print("Votes with the taxonomy and without, and hypotheses:", counts)
    draw(points, home / "proposers.png")


def draw(points: dict[str, tuple[float, float]], path: Path) -> None:
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    for name, point in points.items():
        axes.plot(*point, "o", label=name)
    axes.set(xlim=0, xlabel="CPU seconds a photo, 20 classes", ylabel="mAP", ylim=(0, 0.4))
    figure.legend(loc="outside right center")
    figure.savefig(path)


def growth(dataset: Path, home: Path, count: int) -> None:
    """Forests of one tree, for the first classes in a seeded order. Votes are a photo's."""
    trainval = read_dataset(dataset, "trainval", ())
    order = np.random.default_rng(0).permutation(sorted(labels_in(trainval.pictures))).tolist()
    training_set = make_training_set("", trainval, [(name, None, name) for name in order], Recipe())
    pictures = [read_photo(entry.path).pixels for entry in photos(dataset)[:count]]
    ranges = forest_training.scale_ranges(training_set)

    def measure(classes: slice) -> list[float]:
        examples = forest_training.ForestExamples.of(
            training_set._replace(classes=training_set.classes[classes])
        )
        forest, _ = forest_training.assemble(
            [forest_training.grow_tree(examples, ForestRecipe(), 0)], ranges[classes]
        )
        cast = [np.mean([vote(forest, pixels, prune).cast for pixels in pictures]) for prune in (False, True)]
        return [(forest.trees[0].nodes["next"] < 0).sum(), *cast]

    with ThreadPoolExecutor(2) as threads:
        sizes = [size for size in (2, 5, 10, 20) if size <= len(order)]
        together = threads.map(measure, map(slice, sizes))
        apart = np.cumsum([*threads.map(measure, (slice(n, n + 1) for n in range(sizes[-1])))], axis=0)
    for size, (leaves, votes, pruned) in zip(sizes, together, strict=True):
        print(f"{size:2} classes: leaves and votes apart {apart[size - 1, :2].round()}; ", end="")
        print(f"shared {leaves:,} leaves, {votes:,.0f} votes, {pruned:,.0f} with the taxonomy")


def main() -> None:
    parts = {"accuracy": accuracy, "growth": growth}
    options = parser(__doc__, models=False)
    options.add_argument("home", type=Path)
    options.add_argument("part", choices=parts)
    options.add_argument("--photos", type=int, default=500)
    arguments = options.parse_args()
    parts[arguments.part](arguments.dataset, arguments.home, arguments.photos)


if __name__ == "__main__":
    main()

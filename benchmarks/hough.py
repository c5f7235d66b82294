"""`hough` beside `exact` and `sketch` in a store that has a forest; and how forests grow with classes."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from benchmarks.baseline import baseline_seconds, timed
from benchmarks.inputs import parser, photos
from sightdb import ForestRecipe, HoughSettings, Library, Recipe, Settings
from sightdb.detect.dpm.proposers.hough import proposer
from sightdb.detect.dpm.proposers.hough.voting import vote
from sightdb.indexer.datasets import read_dataset
from sightdb.indexer.engines.dpm import forest_training
from sightdb.indexer.evaluation.matching import EVALUATED_FALSE_ALARMS, PictureDetections, rank
from sightdb.indexer.media.pictures import read_picture
from sightdb.indexer.scoring.job import Job, create_job
from sightdb.indexer.scoring.scorer import Scorer
from sightdb.indexer.training_runs.training_set import make_training_set
from sightdb.starter.__main__ import MIDS
from sightdb.store.catalog import classes as catalog

SEARCHES = {
    **{mode: Settings(mode) for mode in ("exact", "sketch", "wta", "hough")},
    "hough, not pruned": Settings("hough", hough=HoughSettings(prune=False)),
    "hough, half the hypotheses": Settings("hough", budget=2.5),
    "hough, not verified": Settings("hough", hough=HoughSettings(verify=False)),
    "hough, neither": Settings("hough", hough=HoughSettings(False, False)),
}
_FILTERS, _TIMED_EVERY = 960, 25


def accuracy(dataset: Path, home: Path, count: int) -> None:
    """The five `hough` searches of a photo share two votes, whose time is added to each."""
    entries, voted = photos(dataset)[:count], threading.local()
    with Library(home, "") as library, threadpool_limits(1), ThreadPoolExecutor(2) as threads:
        jobs = {name: create_job(library._database, own, None, None) for name, own in SEARCHES.items()}
        scorers = {
            name: Scorer(
                library._database, Job.of(job.settings, job.versions, false_alarms=EVALUATED_FALSE_ALARMS)
            )
            for name, job in jobs.items()
        }
        ballots = scorers["hough"]._groups[0].classes.proposers[0].voter
        proposer.vote = lambda _, pixels, prune: voted.by_prune[prune][1]

        def one(number: int) -> dict[str, Any]:
            picture = read_picture(entries[number].path, Settings().max_pixels).at_least(
                Settings().min_pixels
            )
            votes = voted.by_prune = {
                own: timed(vote, ballots.forest, picture.pixels, own) for own in (True, False)
            }
            own: dict[str, Any] = {
                "B": baseline_seconds(picture.pixels, _FILTERS) if number % _TIMED_EVERY == 0 else np.nan
            }
            own["counts"] = votes[True][1].cast, votes[False][1].cast, len(ballots.best_peaks(picture.pixels))
            for name, scorer in scorers.items():
                settings = scorer.job.settings
                spent, found = timed(scorer.score, picture)
                spent += votes[settings.hough.prune][0] * (settings.search == "hough")
                own[name] = (
                    spent,
                    PictureDetections(picture.size, found["class_id"], found["score"], found["box"]),
                )
            return own

        one(0)
        results = [*threads.map(one, range(len(entries)))]
        with library._database.transaction() as connection:
            names = catalog.class_names(connection, jobs["exact"].versions["class_id"])
    baseline, points = np.nanmean([own["B"] for own in results]), {}
    for name in SEARCHES:
        rankings = rank(entries, [own[name][1] for own in results], names, True).values()
        points[name] = (
            np.mean([own[name][0] for own in results]),
            np.mean([own.score(own.matches["score"]).ap for own in rankings]),
        )
        print(
            f"{name:28} mAP {points[name][1]:.3f}, {(own := points[name][0]):.3f} s, {own / baseline:.2f} B"
        )
    print(
        "Votes with the taxonomy and without, and hypotheses:",
        np.mean([own["counts"] for own in results], axis=0),
    )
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
    order = np.random.default_rng(0).permutation([*MIDS]).tolist()
    course = make_training_set(
        "", read_dataset(dataset, "trainval", ()), [(name, None, name) for name in order], Recipe()
    )
    pictures = [read_picture(entry.path, Settings().max_pixels).pixels for entry in photos(dataset)[:count]]
    ranges = forest_training.scale_ranges(course)

    def measure(classes: slice) -> list[float]:
        material = forest_training.ForestExamples.of(course._replace(classes=course.classes[classes]))
        forest, _ = forest_training.assemble(
            [forest_training.grow_tree(material, ForestRecipe(), 0)], ranges[classes]
        )
        cast = [np.mean([vote(forest, own, prune).cast for own in pictures]) for prune in (False, True)]
        return [(forest.trees[0].nodes["next"] < 0).sum(), *cast]

    with ThreadPoolExecutor(2) as threads:
        sizes = 2, 5, 10, 20
        together = threads.map(measure, map(slice, sizes))
        apart = np.cumsum([*threads.map(measure, (slice(n, n + 1) for n in range(20)))], axis=0)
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

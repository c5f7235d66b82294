"""The methods of `Library` that run the detectors: `detect`, `index` and `evaluate`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sightdb.detect.settings import Settings, require
from sightdb.errors import SightdbError, UnreadableFileError
from sightdb.indexer.scoring.job import create_job, job_for_version
from sightdb.indexer.scoring.starter import suggest_vocabulary
from sightdb.indexer.scoring.thresholds import raise_thresholds
from sightdb.library import arguments
from sightdb.library.arguments import as_settings, class_filter, no_progress, probability
from sightdb.library.base import LibraryBase
from sightdb.requests import PathLike, PictureLike, Sampling
from sightdb.result_lists import Results
from sightdb.results import SHOWN_CONFIDENCE, Detection, Evaluation, Progress, SweepReport
from sightdb.store.catalog.names import checked
from sightdb.store.catalog.renewal import outdated_classes
from sightdb.store.results.plans import PlanChange


class Scoring(LibraryBase):
    """Runs the classes' models on photos and videos."""

    def detect(
        self,
        paths: PictureLike | Iterable[PictureLike],
        *,
        classes: str | Sequence[str] | None = None,
        settings: Settings | Mapping[str, Any] | None = None,
        min_confidence: float | None = None,
        min_score: float | None = None,
        precision: float | None = None,
        labels: int | None = None,
        on_error: Callable[[UnreadableFileError], None] | None = None,
    ) -> Results[Detection]:
        """Return the objects in pictures, most confident first within each picture, and store nothing.

        A picture is a path, a URL, a Pillow image, an array, bytes or an open file. For one in memory, a
        detection's `path` is its position among those given, as `<picture 0>`.
        `min_score` is a threshold on raw scores, and `precision` a target precision; either
        takes the place of the default, a confidence of 0.3.
        `labels` is the most classes to report for one object; the most confident are kept, and general
        ones such as animal last.
        An unreadable picture raises, unless `on_error` is given to receive its error.
        """
        from sightdb.indexer.media.inputs import listed_pictures
        from sightdb.indexer.scoring.pictures import detect_pictures

        by_default = min_confidence is None and min_score is None and precision is None
        threshold = SHOWN_CONFIDENCE if by_default else probability(min_confidence or 0)
        job = create_job(self._database, as_settings(settings), class_filter(classes), threshold)
        precision = precision and probability(precision, "precision")
        job = raise_thresholds(self._database, job, min_score, precision)
        return detect_pictures(self._database, job, listed_pictures(paths), labels, on_error)

    def index(
        self,
        paths: PathLike | Sequence[PathLike] = (),
        *,
        collection: str | None = None,
        classes: str | Sequence[str] | None = None,
        settings: Settings | Mapping[str, Any] | None = None,
        sampling: Sampling | Mapping[str, Any] | None = None,
        min_confidence: float | None = None,
        workers: int | None = None,
        timeout_s: float = 60,
        retry_failed: bool = False,
        exclude: str | Sequence[str] | None = None,
        reset: bool = False,
        reread: bool = False,
        progress: Progress = no_progress,
    ) -> SweepReport:
        """Sweep folders, files, URLs and manifests, or with none, all known files. No work is repeated.

        Each file keeps the `settings`, `sampling` and `min_confidence` that it was last given, unless `reset`
        is set. A dataclass gives all of its fields, and a mapping only some. `paths` likewise keep the globs
        in `exclude`. `reread` decodes and scores unchanged files afresh.

        A file fails if reading it makes no progress for `timeout_s`. One that failed by its own fault is
        tried again only when it changes, or with `retry_failed`.
        """
        from sightdb.indexer.sweep.run import Request, sweep
        from sightdb.indexer.sweep.walk import resolve_roots

        options, sampling_fields = arguments.explicit_fields(settings), arguments.explicit_fields(sampling)
        Sampling(**sampling_fields)  # It checks them.
        if not as_settings(options).hough.verify:
            raise SightdbError("a sweep stores only verified scores; --no-verify is for `detect` and `eval`")
        require("the timeout", timeout_s, 0.1, 1_000_000)
        label = None if collection is None else checked(collection, "collection")
        roots = resolve_roots(arguments.listed_paths(paths))
        if exclude is not None and not roots:
            raise SightdbError("--exclude is for the folders that are swept; name them")
        threshold = None if min_confidence is None else probability(min_confidence)
        self._renew_classes(workers, progress)
        job = create_job(self._database, as_settings(options), class_filter(classes), threshold)
        if threshold is not None:
            options["min_confidence"] = threshold
        class_ids = None if classes is None else job.versions["class_id"].tolist()
        change = PlanChange(sampling_fields, options, class_ids, reset)
        globs = None if exclude is None else [glob for glob in arguments.listed_names(exclude) if glob]
        request = Request(roots, label, change, timeout_s, retry_failed, globs, reread)
        suggest_vocabulary(self._database)
        return sweep(self._database, job, request, self._workers(workers), progress)

    def _renew_classes(self, workers: int | None, progress: Progress) -> None:
        with self._database.transaction() as connection:
            outdated = outdated_classes(connection)
        if outdated:
            from sightdb.indexer.engines.neural.renewal import renew_classes

            renew_classes(self._database, outdated, self._workers(workers), progress)

    def evaluate(
        self,
        dataset: PathLike,
        *,
        split: str | None = None,
        images: PathLike | None = None,
        classes: str | Sequence[str] | None = None,
        version: int | None = None,
        settings: Settings | Mapping[str, Any] | None = None,
        coco: bool = False,
        workers: int | None = None,
        progress: Progress = no_progress,
    ) -> Evaluation:
        """Measure and store each class's AP on a dataset, and with `coco` its AP by COCO's rules too.

        With `version`, `classes` names one class, and that version of it is measured.
        """
        from sightdb.indexer.datasets import TO_EVALUATE, read_dataset
        from sightdb.indexer.evaluation.run import evaluate

        labelled = read_dataset(Path(dataset), split, TO_EVALUATE, None if images is None else Path(images))
        if version is None:
            job = create_job(self._database, as_settings(settings), class_filter(classes), None)
        else:
            job = job_for_version(self._database, as_settings(settings), class_filter(classes), version)
        return evaluate(self._database, job, Path(dataset), labelled, coco, self._workers(workers), progress)

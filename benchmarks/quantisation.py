"""What int8 costs: the mAP of `exact` beside that of the tests' plain float detector on the same photos.

Both stop before a `Scorer` would drop boxes that enclose better ones, which the float detector cannot do.
"""

import numpy as np

from benchmarks.inputs import parser, photos
from sightdb import Settings
from sightdb.detect.calibration import score_at_rate
from sightdb.detect.dpm.background import calibrate
from sightdb.detect.dpm.detector import detect
from sightdb.detect.dpm.proposers.exact import ExactProposer
from sightdb.detect.dpm.pyramid import feature_levels
from sightdb.detect.dpm.quantise import quantise
from sightdb.detect.recipe import PRIOR
from sightdb.indexer.evaluation.matching import EVALUATED_FALSE_ALARMS, PictureDetections, rank
from sightdb.indexer.formats.voc5 import read_model
from sightdb.indexer.media.pictures import read_picture
from tests import naive


def main() -> None:
    arguments, settings = parser(__doc__).parse_args(), Settings()
    names, floats = zip(*map(read_model, arguments.models), strict=True)
    models, per_octave = quantise(floats), settings.levels_per_octave
    thresholds = score_at_rate(calibrate(models, PRIOR), EVALUATED_FALSE_ALARMS)
    pictures = photos(arguments.dataset)
    in_int8, in_float = [], []
    for entry in pictures:
        picture = read_picture(entry.path, settings.max_pixels)
        found = detect(picture.pixels, [ExactProposer(models)], thresholds, per_octave)
        in_int8.append(
            PictureDetections(
                picture.size, found["model"], found["score"], found["box"] * picture.to_original
            )
        )

        computed = sorted(feature_levels(picture.pixels, per_octave), key=lambda level: level[0])
        levels = [(cell_px, features.transpose(1, 2, 0)) for _, cell_px, features in computed]
        scores, boxes = zip(
            *naive.detect(levels, picture.pixels.shape[1::-1], floats, thresholds, per_octave), strict=True
        )
        owners = np.repeat(range(len(names)), [len(class_scores) for class_scores in scores])
        in_float.append(
            PictureDetections(
                picture.size, owners, np.concatenate(scores), np.concatenate(boxes) * picture.to_original
            )
        )

    for label, detections in (("int8", in_int8), ("float", in_float)):
        rankings = rank(pictures, detections, dict(enumerate(names)), boxed=True).values()
        results = [ranking.score(ranking.matches["score"]) for ranking in rankings]
        eleven, every = np.mean([(score.ap, score.ap_all_points) for score in results], axis=0)
        print(f"{label:5}  mAP {eleven:.4f}  all-point {every:.4f}  ({len(pictures)} photos)")


if __name__ == "__main__":
    main()

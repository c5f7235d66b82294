"""The naming stage: describes a frame with the detector and the image-text model together.

The detector's windows get everyday kinds, the frame and its few main objects get embeddings, and those then
check the kinds. Nothing here depends on a store's classes.
"""

import functools
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Bools, Float32s, Floats, Ints, Pixels, Records
from sightdb.detect.geometry import areas, intersections, iou
from sightdb.detect.interface import Description
from sightdb.detect.neural import kinds
from sightdb.detect.neural.backbone import Backbone
from sightdb.detect.neural.image_text import ImageTextModel
from sightdb.detect.neural.named_frames import NAMED_WINDOWS, NOTE, NOTED_ENTRIES, UNITS, frame_type
from sightdb.detect.neural.reference import Reference
from sightdb.detect.neural.views import round_embeddings, view_type
from sightdb.detect.neural.vocabulary import entries
from sightdb.detect.neural.weights import Weights
from sightdb.detect.neural.windows import BOX_UNITS, Windows, compact, most_object_like

_MAX_CROPS = 2
_CROPPED_AREAS = 0.02, 0.35
"""A crop of a smaller object is a blur, and the frame itself shows a larger one well enough."""
_POSSIBLE, _LIKELY = 0.1, 0.4
_CROP_ASPECT, _CROP_MARGIN = 0.67, 1.15
_SAME_OBJECT_IOU = 0.5
_ENCLOSED_SHARE = 0.7


class Observation(NamedTuple):
    """What both models see in a frame."""

    windows: Windows
    """The most object-like ones, best first."""
    detector: Floats
    """Their scores for the entries that have boxes."""
    views: Records
    everyday_logits: Floats
    """Shaped (views, entries)."""

    @property
    def view_of_windows(self) -> Ints:
        """The view that shows each window closely: its crop, or the frame if it is large. Otherwise -1."""
        overlaps = iou(self.windows.boxes, self.views["box"] / BOX_UNITS)
        overlaps[:, 0] = _SAME_OBJECT_IOU
        best = overlaps.argmax(axis=1)
        return np.where((best > 0) | (areas(self.windows.boxes) > _CROPPED_AREAS[1]), best, -1)

    @property
    def candidates(self) -> kinds.Candidates:
        view = self.view_of_windows.clip(0)
        logits = self.everyday_logits[:, : self.detector.shape[1]]
        evidence, of_frame = logits - self.views["everyday"][:, None], logits[0] - self.views["reference"][0]
        return kinds.Candidates.of(
            self.detector, evidence[view], of_frame, areas(self.windows.boxes), 1.0 * (view > 0)
        )


class Namer:
    """Several threads may use one."""

    def __init__(
        self, backbone: Backbone, model: ImageTextModel, reference: Reference, weights: Weights
    ) -> None:
        self._backbone, self._model, self._reference, self._weights = backbone, model, reference, weights

    @functools.cached_property
    def _queries(self) -> Float32s:
        return self._backbone.cached_queries([entry.name for entry in entries() if entry.role != "scene"])

    def observe(self, picture: Pixels, windows: Windows) -> Observation:
        """Embed the frame, and then those of its objects whose names a closer look could change."""
        order = most_object_like(windows, self._queries)
        windows = Windows(*(array[order] for array in windows))
        detector = windows.features @ self._queries.T + windows.shifts[:, None]
        seen = Observation(windows, detector, *self._views([picture], np.array([[0, 0, 1, 1]])))
        if not (chosen := self._main_objects(seen)):
            return seen
        boxes = windows.boxes[chosen]
        views, logits = self._views([_crop(picture, box) for box in boxes], boxes)
        views["window"] = chosen
        return seen._replace(
            views=np.append(seen.views, views), everyday_logits=np.vstack([seen.everyday_logits, logits])
        )

    def describe(self, seen: Observation) -> Description:
        """Return a `frame_type` record and the views, as bytes."""
        frame = np.zeros((), frame_type(seen.windows.features.shape[1]))
        count, candidates, boxes = len(seen.detector), seen.candidates, seen.windows.boxes
        probabilities = kinds.kind_probabilities(candidates, self._weights.kinds)
        notes = _notes(candidates.entries, probabilities, boxes)
        notes["best"], notes["view_number"] = seen.detector.max(axis=1), seen.view_of_windows
        notes["on_person"] = _on_people(candidates, probabilities, boxes)

        scenes = kinds.scene_probabilities(seen.everyday_logits[:1], self._weights.scenes)
        whole = _notes(np.arange(len(kinds.groups()), len(entries()))[None], scenes, np.array([[0, 0, 1, 1]]))
        whole["on_person"] = notes["on_person"].any()
        frame["notes"][:count], frame["notes"][-1] = notes, whole[0]
        frame["windows"][:count] = compact(seen.windows, np.arange(min(count, NAMED_WINDOWS)))
        return Description(frame.tobytes(), seen.views.tobytes())

    def _views(self, pictures: list[Pixels], boxes: Floats) -> tuple[Records, Floats]:
        views = np.zeros(len(pictures), view_type(self._model.dimensions))
        cells, gains = round_embeddings(self._model.embed_pictures(pictures) * self._model.logit_scale)
        views["cells"], views["gain"], views["box"], views["window"] = (
            cells,
            gains,
            np.rint(boxes * BOX_UNITS),
            -1,
        )
        views["reference"], views["everyday"] = self._reference.log_sum_exps(cells, gains)
        return views, cells * gains[:, None] @ self._reference.everyday.T

    def _main_objects(self, seen: Observation) -> list[int]:
        """Return the windows to crop: large and likely things of different kinds, other than people."""
        candidates, boxes = seen.candidates, seen.windows.boxes
        probabilities = kinds.kind_probabilities(candidates, self._weights.kinds)
        is_thing = np.isin(kinds.groups()[candidates.entries], (kinds.KIND, kinds.GENERAL, kinds.FINER))
        thing, area = (probabilities * is_thing).sum(axis=1), candidates.area
        kind = candidates.entries[np.arange(len(boxes)), probabilities.argmax(axis=1)]
        distinct = list[int]()
        for window in np.argsort(-(thing * area**0.5)[:NAMED_WINDOWS], kind="stable").tolist():
            is_new = (
                kind[window] not in kind[distinct]
                and (iou(boxes[[window]], boxes[distinct]) < _SAME_OBJECT_IOU).all()
            )
            if is_new and thing[window] >= _LIKELY:
                distinct.append(window)
        smallest, largest = _CROPPED_AREAS
        return [window for window in distinct[:_MAX_CROPS] if smallest <= area[window] <= largest]


def _crop(picture: Pixels, box: Floats) -> Pixels:
    """Cut out a box with some surroundings. A thin one is widened, as the model stretches it to a square."""
    low, high = np.reshape(box * np.tile(picture.shape[1::-1], 2), (2, 2))
    size = np.maximum(high - low, (high - low).max() * _CROP_ASPECT) * _CROP_MARGIN
    left, top = np.maximum((low + high) / 2 - size / 2, 0).astype(int)
    right, bottom = np.ceil((low + high) / 2 + size / 2).astype(int)
    return np.ascontiguousarray(picture[top:bottom, left:right])


def _notes(candidates: Ints, probabilities: Floats, boxes: Floats) -> Records:
    notes, best = np.zeros(len(boxes), NOTE), np.argsort(-probabilities, axis=1)[:, :NOTED_ENTRIES]
    notes["entries"] = np.take_along_axis(candidates, best, axis=1)
    notes["probabilities"] = np.take_along_axis(probabilities, best, axis=1) * UNITS
    notes["box"] = np.rint(boxes * BOX_UNITS)
    return notes


def _on_people(candidates: kinds.Candidates, probabilities: Floats, boxes: Floats) -> Bools:
    """Flag the windows that may be people, that hold one, or that lie in one and are no other thing."""
    group = kinds.groups()[candidates.entries]
    person = (probabilities * np.isin(group, (kinds.PERSON, kinds.OCCUPATION))).sum(axis=1)
    is_thing = (probabilities * np.isin(group, (kinds.KIND, kinds.FINER))).sum(axis=1) >= _LIKELY
    is_within = intersections(boxes, boxes) >= _ENCLOSED_SHARE * areas(boxes)[:, None]
    may_be_person = person >= _POSSIBLE
    is_worn = is_within[:, may_be_person].any(axis=1) & ~is_thing
    return np.asarray(may_be_person | is_worn | is_within[person >= _LIKELY].any(axis=0))

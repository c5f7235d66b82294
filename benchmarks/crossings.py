"""Makes clips with known truth: objects cut out of VOC photos cross real footage, or a panned photo.

maker = ClipMaker(voc_folder, Footage(video, start_s, end_s))
clip = maker.clip(seed)
clip.write(path)
clip.boxes(time_s), clip.visible_span(object_id)
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from lxml import etree
from PIL import Image

SIZE = (640, 360)
RATE = 25
CLASSES = ("bus", "car", "cow", "dog", "horse", "person", "sheep")
"""The classes that cross. No panned photo has a labelled object of these."""
VISIBLE_SHARE = 0.5
"""An object counts as visible while this much of its box is inside the frame."""

_MIN_SIDE_PX = 80
_MIN_FILL = 0.4


class Footage(NamedTuple):
    """A stretch of a real video in which nothing of CLASSES shows. It is played to and fro."""

    path: Path
    start_s: float
    end_s: float


class TrueBox(NamedTuple):
    object_id: int
    name: str
    box: tuple[float, float, float, float]
    """x0, y0, x1, y1 in pixels, clipped to the frame."""
    visible_share: float
    """How much of the whole box is inside the frame. Other objects may hide some of that."""


class Crossing(NamedTuple):
    """An object that moves in a straight line from one side of the frame to the other."""

    name: str
    cut_out: Image.Image
    enters_s: float
    corner_px: tuple[float, float]
    """Where its top left corner is at `enters_s`, just outside the frame."""
    velocity_px_s: tuple[float, float]

    def corner_at(self, time_s: float) -> tuple[int, int]:
        x, y = np.add(self.corner_px, np.multiply(self.velocity_px_s, time_s - self.enters_s))
        return round(x), round(y)


class Clip(NamedTuple):
    """One shot. An object's id is its index in `crossings`, and later objects pass in front."""

    duration_s: float
    pan_px_s: float
    """How fast the background moves to the right."""
    crossings: list[Crossing]
    background: Callable[[float], Image.Image]

    def times_s(self) -> list[float]:
        return [number / RATE for number in range(round(self.duration_s * RATE))]

    def boxes(self, time_s: float) -> list[TrueBox]:
        """Return each object of which any part is in the frame at that time."""
        found = []
        for object_id, crossing in enumerate(self.crossings):
            (x, y), (width, height) = crossing.corner_at(time_s), crossing.cut_out.size
            x0, y0, x1, y1 = max(x, 0), max(y, 0), min(x + width, SIZE[0]), min(y + height, SIZE[1])
            if x0 < x1 and y0 < y1:
                share = (x1 - x0) * (y1 - y0) / (width * height)
                found.append(TrueBox(object_id, crossing.name, (x0, y0, x1, y1), share))
        return found

    def visible_span(self, object_id: int) -> tuple[float, float]:
        """Return the times of the first and last frames in which an object is visible."""
        visible = [
            time_s
            for time_s in self.times_s()
            for found in self.boxes(time_s)
            if found.object_id == object_id and found.visible_share >= VISIBLE_SHARE
        ]
        return visible[0], visible[-1]

    def frames(self) -> Iterator[Image.Image]:
        for time_s in self.times_s():
            frame = self.background(time_s)
            for crossing in self.crossings:
                frame.paste(crossing.cut_out, crossing.corner_at(time_s), crossing.cut_out)
            yield frame

    def write(self, path: Path) -> Path:
        return write_video(path, (av.VideoFrame.from_image(frame) for frame in self.frames()))


class ClipMaker:
    """Needs a VOC folder with `SegmentationObject`. Without footage, a fixed camera films a photo."""

    def __init__(self, voc: Path, footage: Footage | None = None) -> None:
        self._voc, self._footage = voc, footage
        self._segmented = sorted(path.stem for path in (voc / "SegmentationObject").glob("*.png"))

    def clip(self, seed: int, duration_s: float = 12, objects: int = 4) -> Clip:
        """Return a clip whose objects are each visible for 1 to 5 s. Every third seed gives a pan."""
        rng = np.random.default_rng(seed)
        pan_px_s = float(rng.choice([-1, 1]) * rng.uniform(0.04, 0.15) * SIZE[0]) if seed % 3 == 2 else 0.0
        if self._footage and not pan_px_s:
            background = self._footage_at
        else:
            background = functools.partial(_panned, self._panorama(rng), pan_px_s)
        cut_outs = itertools.islice(self._cut_outs(rng), objects)
        crossings = [_crossing(rng, name, cut_out, duration_s) for name, cut_out in cut_outs]
        return Clip(duration_s, pan_px_s, crossings, background)

    def _names(self, photo: str) -> list[str]:
        return etree.parse(self._voc / "Annotations" / f"{photo}.xml").xpath("/*/object/name/text()")

    def _photo(self, photo: str) -> Image.Image:
        return Image.open(self._voc / "JPEGImages" / f"{photo}.jpg").convert("RGB")

    def _cut_outs(self, rng: np.random.Generator) -> Iterator[tuple[str, Image.Image]]:
        """Yield objects that are alone in their photo, and whole, as RGBA."""
        for photo in rng.permutation(self._segmented):
            names = self._names(photo)
            if len(names) == 1 and names[0] in CLASSES:
                labels = np.asarray(Image.open(self._voc / "SegmentationObject" / f"{photo}.png"))
                mask = Image.fromarray(labels == 1)
                x0, y0, x1, y1 = box = mask.getbbox()
                is_whole = min(x0, y0, mask.width - x1, mask.height - y1) > 5
                is_solid = (labels == 1).sum() >= _MIN_FILL * (x1 - x0) * (y1 - y0)
                if is_whole and is_solid and min(x1 - x0, y1 - y0) >= _MIN_SIDE_PX:
                    (cut_out := self._photo(photo)).putalpha(mask.convert("L"))
                    yield names[0], cut_out.crop(box)

    def _panorama(self, rng: np.random.Generator) -> Image.Image:
        """Return a photo, its mirror image and the photo again, side by side: a strip that repeats."""
        scenery = (
            photo for photo in rng.permutation(self._segmented) if not {*self._names(photo)} & {*CLASSES}
        )
        photo = self._photo(next(scenery))
        photo = photo.resize((SIZE[0], max(SIZE[1], SIZE[0] * photo.height // photo.width)))
        pixels = np.asarray(photo)[(photo.height - SIZE[1]) // 2 :][: SIZE[1]]
        return Image.fromarray(np.hstack([pixels, pixels[:, ::-1], pixels]))

    @functools.cached_property
    def _footage_frames(self) -> list[Image.Image]:
        path, start_s, end_s = self._footage
        with av.open(path) as container:
            frames = itertools.takewhile(lambda frame: frame.time < end_s, container.decode(video=0))
            shown = [
                frame.to_image(width=SIZE[0], height=SIZE[1]) for frame in frames if frame.time >= start_s
            ]
        return shown + shown[::-1]

    def _footage_at(self, time_s: float) -> Image.Image:
        frames, there_and_back_s = self._footage_frames, 2 * (self._footage.end_s - self._footage.start_s)
        return frames[int(time_s / there_and_back_s * len(frames)) % len(frames)].copy()


def _panned(panorama: Image.Image, pan_px_s: float, time_s: float) -> Image.Image:
    left = -pan_px_s * time_s % (2 * SIZE[0])
    return panorama.resize(SIZE, Image.Resampling.BILINEAR, (left, 0, left + SIZE[0], SIZE[1]))


def _crossing(rng: np.random.Generator, name: str, cut_out: Image.Image, duration_s: float) -> Crossing:
    """Give an object a size, a sixth to a half of the frame's height as a square, and a time and a path."""
    scale = rng.uniform(1 / 6, 1 / 2) * SIZE[1] / (cut_out.width * cut_out.height) ** 0.5
    width, height = (round(side * scale) for side in cut_out.size)
    visible_s = min(1.1 * (5 / 1.1) ** rng.random(), duration_s / 2)
    speed_px_s = SIZE[0] / visible_s
    crossing_s = (SIZE[0] + width) / speed_px_s
    first_y, last_y = (rng.uniform(0, SIZE[1] - height) for _ in range(2))
    x, direction = (-width, 1) if rng.random() < 0.5 else (SIZE[0], -1)
    velocity = direction * speed_px_s, (last_y - first_y) / 2 / crossing_s
    enters_s = rng.uniform(0, duration_s - crossing_s)
    return Crossing(name, cut_out.resize((width, height)), enters_s, (x, first_y), velocity)


def write_video(
    path: Path, frames: Iterator[av.VideoFrame], size: tuple[int, int] = SIZE, rate: int = RATE
) -> Path:
    """Write H.264 with B-frames."""
    with av.open(path, "w") as container:
        options = {"preset": "superfast", "crf": "23", "threads": "1"}
        stream = container.add_stream("libx264", rate, options, width=size[0], height=size[1])
        for frame in frames:
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path

"""Pictures, models and model files that the tests make for themselves."""

import functools
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import scipy.io
from PIL import Image, ImageDraw

from sightdb.detect.calibration import CALIBRATION
from sightdb.detect.dpm import hog
from sightdb.detect.dpm.model import Component
from sightdb.detect.dpm.quantise import quantise
from sightdb.store.catalog import registry

PROGRAM = Path(sys.executable).with_name("sightdb")
SIZE = (200, 160)
BOX = (96, 48, 160, 112)


def scene(shape, box=BOX, size=SIZE, seed=0, noise=5):
    """A dark ring or cross that fills `box`, on faint noise."""
    rng = np.random.default_rng(seed)
    image = Image.fromarray(rng.integers(200 - noise, 201 + noise, (size[1], size[0], 3), np.uint8))
    pen, (x0, y0, x1, y1) = ImageDraw.Draw(image), box
    inset, width = (x1 - x0) // 16, (x1 - x0) // 7
    x0, y0, x1, y1 = x0 + inset, y0 + inset, x1 - inset, y1 - inset
    if shape == "ring":
        pen.ellipse((x0, y0, x1, y1), outline="black", width=width)
    elif shape == "cross":
        pen.line((x0, y0, x1, y1), "black", width)
        pen.line((x0, y1, x1, y0), "black", width)
    return image


@functools.cache
def template(shape):
    """A component that scores about 1 on the shape and below 0.5 elsewhere."""
    slopes = hog.gradients(np.asarray(scene(shape, noise=0), np.float32).transpose(2, 0, 1).copy())

    def cells(cell_px):
        x0, y0, x1, y1 = (edge // cell_px - 1 for edge in BOX)
        features = hog.features(slopes, cell_px).transpose(1, 2, 0)[y0:y1, x0:x1].astype(float)
        weights = np.zeros_like(features)
        weights[..., :27] = features[..., :27]
        for group in (np.s_[..., :18], np.s_[..., 18:27]):
            weights[group] -= weights[group].mean(axis=2, keepdims=True)
        return weights / (weights * features).sum()

    anchors, fine = np.array([(1, 1), (1, 9), (9, 1), (9, 9)]), cells(4)
    parts = np.array([fine[y : y + 6, x : x + 6] for y, x in anchors]) * 0.7
    return Component((8, 8), cells(8) / 2, parts, anchors, np.tile([0.01, 0], (4, 2, 1)), (0, 0), True)


def register(database, *shapes, names=None, replace=False):
    """Register templates, with a calibration that stores scores from about 0.65."""
    calibration = np.array((0.66, 0.02, -3, 1), CALIBRATION)
    models = [
        registry.NewModel(name, quantise([[template(shape)]]), calibration, "chosen", 0.05, "tests")
        for name, shape in zip(names or shapes, shapes, strict=True)
    ]
    with database.transaction() as connection:
        registry.register(connection, models, replace)


def random_component(rng, shape=None, parts=None, root=True, mirrored=True):
    rows, cols = shape or rng.integers(3, 10, 2)
    parts = rng.integers(1, 11) if parts is None else parts
    costs = np.stack([rng.uniform(0.001, 0.03, (parts, 2)), rng.normal(0, 0.01, (parts, 2))], axis=2)
    anchors = rng.integers(0, [max(1, 2 * rows - 5), max(1, 2 * cols - 5)], (parts, 2))
    weights = rng.normal(0, 0.02, (rows, cols, 32)) if root else None
    filters = rng.normal(0, 0.02, (parts, 6, 6, 32))
    return Component((rows, cols), weights, filters, anchors, costs, tuple(rng.normal(0, 0.1, 2)), mirrored)


def voc5_model(name, component):
    """The structure that voc-release5 saves, for one component whose roots' two biases are 0."""
    blocks, filters, symbols, rules = [], [], [{"type": "N", "filter": 0}], [None]

    def block(weights):
        blocks.append({"w": np.ravel(weights, order="F")})
        return {"blocklabel": len(blocks)}

    def symbol(weights, costs):
        (yy, y), (xx, x) = costs
        filters.append({**block(weights), "size": weights.shape[:2], "flip": 0})
        symbols.extend([{"type": "T", "filter": len(filters)}, {"type": "N", "filter": 0}])
        deformation = {**block([xx, -x, yy, -y]), "flip": 0}
        rule = {
            "type": "D",
            "rhs": len(symbols) - 1,
            "def": deformation,
            "offset": block([0.0]),
            "loc": block([0.0] * 3),
        }
        rules.extend([np.empty(0), rule])
        return len(symbols)

    rhs = [symbol(component.root, [[1000, 0]] * 2), *map(symbol, component.parts, component.deformations)]
    anchors = [(0, 0, 0), *((x, y, 1) for y, x in component.anchors_cells)]
    rules[0] = {
        "type": "S", "rhs": rhs, "anchor": _cell([np.array(anchor) for anchor in anchors]),
        "detwindow": component.shape_cells, "shiftwindow": (0, 0),
        "offset": block([0.0]), "loc": block([0.0] * 3),
    }  # fmt: skip
    return {
        "class": name, "type": "M", "sbin": 8, "start": 1,
        "features": {"dim": 32, "extra_octave": 0, "bias": 10},
        "blocks": _cell(blocks), "filters": _cell(filters), "symbols": _cell(symbols), "rules": _cell(rules),
    }  # fmt: skip


def _cell(items):
    cell = np.empty(len(items), object)
    cell[:] = items
    return cell


def save_model(path, shape, **changes):
    scipy.io.savemat(path, {"model": voc5_model(shape, template(shape)) | changes})
    return path


def voc_dataset(folder, pictures):
    """`pictures` maps a stem to (what is drawn, [(labelled name, box, difficult)])."""
    for name in ("JPEGImages", "Annotations", "ImageSets/Main"):
        (folder / name).mkdir(parents=True)
    for stem, (shape, objects) in pictures.items():
        scene(shape).save(folder / "JPEGImages" / f"{stem}.jpg", quality=95)
        entries = (
            f"<object><name>{name}</name><difficult>{difficult}</difficult><bndbox><xmin>{x0 + 1}</xmin>"
            f"<ymin>{y0 + 1}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>"
            for name, (x0, y0, x1, y1), difficult in objects
        )
        (folder / "Annotations" / f"{stem}.xml").write_text(f"<annotation>{''.join(entries)}</annotation>")
    (folder / "ImageSets/Main/test.txt").write_text("\n".join(pictures))
    return folder


def run(*arguments, **options):
    """Run the installed program."""
    return subprocess.run(
        [PROGRAM, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options
    )


def scattered(shape, count, seed=0):
    """Pictures of a shape at random places and sizes, with their boxes."""
    rng = np.random.default_rng([seed, len(shape)])
    for number in range(count):
        side = int(rng.integers(56, 100))
        x = int(rng.integers(0, SIZE[0] - side))
        y = int(rng.integers(0, SIZE[1] - side))
        yield scene(shape, (x, y, x + side, y + side), seed=seed + number), (x, y, x + side, y + side)


def box_table(folder, counts, seed=0):
    """A dataset with so many pictures of each shape, and `boxes.csv`."""
    folder.mkdir(parents=True)
    rows = ["filename,class,xmin,ymin,xmax,ymax"]
    for shape, count in counts.items():
        for number, (picture, box) in enumerate(scattered(shape, count, seed)):
            picture.save(folder / f"{shape}-{number}.png")
            rows.append(f"{shape}-{number}.png,{shape},{','.join(map(str, box))}")
    (folder / "boxes.csv").write_text("\n".join(rows) + "\n")
    return folder


def shot(shape, shade=0, seed=0):
    """A scene that is darker by so much, which makes a cut."""
    return Image.fromarray(
        (np.asarray(scene(shape, seed=seed, noise=2)) * (1 - shade / 200)).astype(np.uint8)
    )


def video(path, timed, codec="libx264", gop=10, rotation=0, aspect=None, matrix=None, title=None, **options):
    """`timed` has a time in seconds and a picture for each frame. `matrix` is (a, b, c, d), for display."""
    with av.open(str(path), "w", **options) as container:
        if title:
            container.metadata["title"] = title
        quality = {} if codec == "mpeg4" else {"crf": "12"}
        stream = container.add_stream(codec, rate=25, options={"g": str(gop), "sc_threshold": "0", **quality})
        stream.codec_context.width, stream.codec_context.height = timed[0][1].size
        tick = stream.codec_context.time_base = Fraction(1, 25 if codec != "libx264" else 1000)
        stream.codec_context.thread_count = 1
        if rotation:
            stream.set_display_rotation(rotation)
        if matrix:
            a, b, c, d = (round(entry * 65536) for entry in matrix)
            stream.set_display_matrix([a, b, 0, c, d, 0, 0, 0, 1 << 30 if any(matrix) else 0])
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        for time_s, picture in timed:
            frame = av.VideoFrame.from_image(picture)
            frame.pts, frame.time_base = round(time_s / tick), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def sidecar(path, orientation, attributes=""):
    path.write_text(
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description xmlns:tiff="http://ns.adobe.com/tiff/1.0/" '
        f'xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/" {attributes}>'
        f"<tiff:Orientation>{orientation}</tiff:Orientation></rdf:Description></rdf:RDF></x:xmpmeta>"
    )


def film(path, *shots, rate=5, start_s=0, **options):
    """Each shot is a shape and its seconds."""
    pictures = [
        picture
        for number, (shape, seconds) in enumerate(shots)
        for picture in [shot(shape, 50 * (number % 2))] * round(seconds * rate)
    ]
    return video(path, [(start_s + n / rate, picture) for n, picture in enumerate(pictures)], **options)

"""Turns a root's place in the pyramid into the object's box in pixels."""

import numpy as np

from sightdb.detect.arrays import Float32s, Floats, Records
from sightdb.detect.dpm.cells import mirror_edges
from sightdb.detect.dpm.model import Models
from sightdb.detect.dpm.pyramid import Pyramid
from sightdb.detect.geometry import areas


def rigid_boxes(pyramid: Pyramid, models: Models, places: Records) -> Float32s:
    """Return the (n, 4) boxes of HYPOTHESIS records with all parts at their anchors, cut to the picture."""
    return _boxes(pyramid, models, places, models.components["edges"][places["component"]])


def refined_boxes(pyramid: Pyramid, models: Models, placed: Records) -> Float32s:
    """Return the (n, 4) boxes of PLACED records, with the edges regressed from the parts' moves."""
    components = models.components[placed["component"]]
    # Moves past a component's last part are 0, so it does not matter whose pulls they meet.
    parts = components["first_part"][:, None] + np.arange(components["parts"].max(initial=0))
    pulls = models.parts["pull"][np.minimum(parts, len(models.parts) - 1)]
    shifts = components["edges"] + np.einsum("npa,npae->ne", placed["moves"][:, : parts.shape[1]], pulls)
    boxes = _boxes(pyramid, models, placed, shifts)
    collapsed = (areas(boxes) <= 0) | (boxes[:, 2] <= boxes[:, 0])
    boxes[collapsed] = rigid_boxes(pyramid, models, placed[collapsed])
    return boxes


def _boxes(pyramid: Pyramid, models: Models, places: Records, shifts: Floats) -> Float32s:
    x, y, components = places["x"], places["y"], models.components[places["component"]]
    cells = np.stack([x, y, x + components["cols"], y + components["rows"]], axis=1)
    cells = cells + np.where(places["side"][:, None], mirror_edges(shifts), shifts)
    boxes: Floats = cells * pyramid.levels["cell_px"][places["level"], None]
    return boxes.clip(0, [pyramid.width, pyramid.height] * 2).astype(np.float32)

"""From a root's place to the object's box."""

import numpy as np

from sightdb.detect.arrays import Array
from sightdb.detect.dpm.cells import mirror_edges
from sightdb.detect.dpm.model import Models
from sightdb.detect.dpm.pyramid import Pyramid
from sightdb.detect.geometry import areas


def rigid_boxes(pyramid: Pyramid, models: Models, places: Array) -> Array:
    """The float32 boxes of hypotheses with every part at its anchor, cut to the picture."""
    return _boxes(pyramid, models, places, models.components["edges"][places["component"]])


def refined_boxes(pyramid: Pyramid, models: Models, placed: Array) -> Array:
    """The same for PLACED records, with the edges where the parts' moves pull them."""
    components = models.components[placed["component"]]
    # Moves past a component's last part are 0, so it does not matter whose pulls they meet.
    parts = components["first_part"][:, None] + np.arange(components["parts"].max(initial=0))
    pulls = models.parts["pull"][np.minimum(parts, len(models.parts) - 1)]
    shifts = components["edges"] + np.einsum("npa,npae->ne", placed["moves"][:, : parts.shape[1]], pulls)
    boxes = _boxes(pyramid, models, placed, shifts)
    collapsed = (areas(boxes) <= 0) | (boxes[:, 2] <= boxes[:, 0])
    boxes[collapsed] = rigid_boxes(pyramid, models, placed[collapsed])
    return boxes


def _boxes(pyramid: Pyramid, models: Models, places: Array, shifts: Array) -> Array:
    x = places["x"]
    y = places["y"]
    table = models.components
    component = places["component"]
    cells = np.stack([x, y, x + table["cols"][component], y + table["rows"][component]], axis=1)
    cells = cells + np.where(places["side"][:, None], mirror_edges(shifts), shifts)
    boxes: Array = cells * pyramid.levels["cell_px"][places["level"], None]
    return boxes.clip(0, [pyramid.width, pyramid.height] * 2).astype(np.float32)

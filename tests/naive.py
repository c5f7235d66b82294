"""Obvious twins of the kernels. They share no code with them, and work in floats."""

import numba
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

OVERHANG = 6


def hog(picture, cell):
    """Features of a (height, width, 3) picture, shaped (rows, cols, 32), one pixel at a time."""
    height, width, _ = picture.shape
    rows, cols = int(height / cell + 0.5), int(width / cell + 0.5)
    angles = np.radians(20 * np.arange(9))
    axes = np.stack([np.cos(angles), np.sin(angles)], axis=1).round(4)
    histogram = np.zeros((rows + 2, cols + 2, 18))
    for y in range(1, rows * cell - 1):
        for x in range(1, cols * cell - 1):
            py, px = min(y, height - 2), min(x, width - 2)
            dx = picture[py, px + 1] - picture[py, px - 1]
            dy = picture[py + 1, px] - picture[py - 1, px]
            colour = np.argmax(dx**2 + dy**2)
            along = axes[:, 0] * dx[colour] + axes[:, 1] * dy[colour]
            turn = np.argmax(abs(along))
            turn += 9 * (along[turn] < 0)
            (top, down), (left, right) = (divmod((v + 0.5) / cell + 0.5, 1) for v in (y, x))
            shares = np.outer([1 - down, down], [1 - right, right]) * np.hypot(dx[colour], dy[colour])
            histogram[int(top) : int(top) + 2, int(left) : int(left) + 2, turn] += shares
    histogram = histogram[1:-1, 1:-1]
    unsigned = histogram[..., :9] + histogram[..., 9:]
    out = np.zeros((rows - 2, cols - 2, 32))
    for y, x in np.ndindex(out.shape[:2]):
        for block, (top, left) in enumerate([(y + 1, x + 1), (y, x + 1), (y + 1, x), (y, x)]):
            norm = np.sqrt((unsigned[top : top + 2, left : left + 2] ** 2).sum() + 1e-4)
            clipped = np.minimum(np.append(histogram[y + 1, x + 1], unsigned[y + 1, x + 1]) / norm, 0.2)
            out[y, x, :27] += clipped / 2
            out[y, x, 27 + block] = 0.2357 * clipped[:18].sum()
    return out


def pad(features, margin):
    padded = np.zeros((features.shape[0] + 2 * margin, features.shape[1] + 2 * margin, 32), features.dtype)
    padded[..., 31] = 1
    padded[margin:-margin, margin:-margin] = features
    return padded


def part_responses(features, filters):
    """(n, 6, 6, 32) filters at every window, with 6 cells of padding; windows further out are alike."""
    windows = sliding_window_view(pad(features, 6), (6, 6, 32))[:, :, 0]
    return np.tensordot(filters.astype(features.dtype), windows, ([1, 2, 3], [2, 3, 4]))


def root_responses(padded, root):
    """Multiply every cell by every cell of the root, and sum the products that belong to each place."""
    cells = np.tensordot(root.astype(padded.dtype), padded, (2, 2))
    rows, cols = np.subtract(padded.shape[:2], root.shape[:2]) + 1
    return sum(cells[y, x, y : y + rows, x : x + cols] for y, x in np.ndindex(root.shape[:2]))


@numba.njit
def best_moves(response, places, anchor, a, b):
    """For each of the roots' places along the first axis, the best of a part's nine moves."""
    best = np.full((places, response.shape[1]), -np.inf)
    for place in range(places):
        for d in range(-4, 5):
            moved = response[min(max(2 * (place + 1 - OVERHANG) + anchor + d + 5, 0), len(response) - 1)]
            for i in range(len(moved)):
                best[place, i] = max(best[place, i], moved[i] - a * d * d - b * d)
    return best


def score_maps(coarse, fine, components, finest_octave):
    """Each component's scores on one level; entry (0, 0) is the root at cell (1 - OVERHANG, 1 - OVERHANG)."""
    parts = iter(part_responses(fine, np.concatenate([component.parts for component in components])))
    padded = pad(coarse, OVERHANG)
    for component in components:
        weights = [next(parts) for _ in component.parts]
        if (np.array(coarse.shape[:2]) + 2 * OVERHANG < component.shape_cells).any():
            yield np.empty((0, 0))
            continue
        root = np.zeros((*component.shape_cells, 32)) if component.root is None else component.root
        scores = root_responses(padded, root) + component.bias[0 if finest_octave else 1]
        for response, anchor, deformation in zip(
            weights, component.anchors_cells, component.deformations, strict=True
        ):
            down = best_moves(response, scores.shape[0], anchor[0], *deformation[0])
            scores += best_moves(down.T.copy(), scores.shape[1], anchor[1], *deformation[1]).T
        yield scores


def detect(levels, size, models, thresholds, per_octave):
    """Each model's (scores, boxes). `levels` lists (cell size, features); `size` is (width, height)."""
    owners, components = [], []
    for number, model in enumerate(models):
        for component in model:
            components += [component, component.mirror_image()] if component.mirrored else [component]
        owners += [number] * (len(components) - len(owners))
    best = [{} for _ in models]
    for level in range(per_octave, len(levels)):
        cell, coarse = levels[level]
        maps = score_maps(coarse, levels[level - per_octave][1], components, level < 2 * per_octave)
        for owner, component, scores in zip(owners, components, maps, strict=True):
            rows, cols = component.shape_cells
            for y, x in np.argwhere(scores >= thresholds[owner]).tolist():
                top, left = y + 1 - OVERHANG, x + 1 - OVERHANG
                entry = (scores[y, x], left * cell, top * cell, (left + cols) * cell, (top + rows) * cell)
                best[owner][level, y, x] = max(entry, best[owner].get((level, y, x), entry))
    entries = (np.array(list(places.values())).reshape(-1, 5) for places in best)
    return [suppress(places[:, 0], places[:, 1:].clip(0, size * 2)) for places in entries]


def suppress(scores, boxes):
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    left = np.array([i for i in np.argsort(-scores, kind="stable") if areas[i] > 0], int)
    kept = []
    while len(left):
        kept.append(left[0])
        shared = np.minimum(boxes[left, 2:], boxes[left[0], 2:]) - np.maximum(
            boxes[left, :2], boxes[left[0], :2]
        )
        left = left[shared.clip(0).prod(axis=1) < 0.4999 * areas[left]]
    return scores[kept], boxes[kept]


def wta_keys(vectors, contestants):
    """Each vector's winners in each band, shaped (vectors, m, w)."""
    return vectors[:, contestants].argmax(axis=3)

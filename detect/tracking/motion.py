"""Predicts where tracked objects are, and weighs the evidence that a detection continues a track.

Each track has a constant-velocity Kalman filter for each axis, as in SORT (Bewley et al. 2016). SORT matches
boxes by their overlap, but between sampled frames an object may move several times its length. So a match is
a likelihood ratio, of "the same object" against "a new one anywhere", with heavy tails.

Boxes are in shares of the frame's width and height, and velocities are relative to the background.
"""

from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Bools, Float64s, Floats, Records

MOTION = np.dtype(
    [
        ("box", "f8", (4,)),  # The latest detection.
        ("size", "f8", (2,)),  # Smoothed, and of the whole object as far as that has been seen.
        ("offset", "f8", (2,)),  # From `box` to where the filter expects the object now.
        ("background_shift", "f8", (2,)),  # Since `box`.
        ("velocity", "f8", (2,)),  # A second.
        *((name, "f8", (2,)) for name in ("place_variance", "covariance", "velocity_variance")),
    ]
)

_BORDER = 0.015
"""A box edge this near to the frame's is where the view ends, and not where the object does."""
_BOX_NOISE, _LOG_SIZE_NOISE = 0.1, 0.15
"""How much a detector's boxes jitter, as shares of their sides."""
_FIRST_SPEED_SIDES = 2.5
"""The spread of a new object's speed, in its own sides a second."""
_ACCELERATION_SIDES, _ACCELERATION_SPEEDS = 0.4, 0.3
"""How much a velocity drifts in a second: in the object's sides, and as a share of its speed."""
_NEW_LOG_SIZE_SPREAD = 0.7
_AT_REST_LOG_ODDS = -1.0
_DEGREES_OF_FREEDOM = 4


class Displacements(NamedTuple):
    """How far each of n tracks' latest boxes is from each of m detections. All are shaped (n, m, 2)."""

    distance: Float64s
    variance: Float64s
    log_growth: Float64s


def started(boxes: Floats) -> Records:
    """Return a MOTION record for each of (n, 4) first boxes."""
    motion = np.zeros(len(boxes), MOTION)
    motion["box"], motion["size"] = boxes, boxes[:, 2:] - boxes[:, :2]
    motion["place_variance"] = (_BOX_NOISE * motion["size"]) ** 2
    motion["velocity_variance"] = (_FIRST_SPEED_SIDES * motion["size"].max(axis=1, keepdims=True)) ** 2
    return motion


def predict(motion: Records, elapsed_s: float, camera_shift: Floats) -> None:
    """Move MOTION records on in time, in place."""
    speed = np.hypot(*motion["velocity"].T)[:, None]
    side = np.sqrt(motion["size"].prod(axis=1, keepdims=True))
    drift = ((_ACCELERATION_SIDES * side) ** 2 + (_ACCELERATION_SPEEDS * speed) ** 2) * elapsed_s
    motion["offset"] += elapsed_s * motion["velocity"] + camera_shift
    motion["background_shift"] += camera_shift
    spread = elapsed_s * (motion["velocity_variance"] + drift / 3)
    motion["place_variance"] += elapsed_s * (2 * motion["covariance"] + spread)
    motion["covariance"] += elapsed_s * (motion["velocity_variance"] + drift / 2)
    motion["velocity_variance"] += drift


def displacements(motion: Records, boxes: Floats) -> Displacements:
    """Compare MOTION records with (m, 4) boxes, by those of their edges that the frame does not cut."""
    old, new, size = motion["box"][:, None], boxes[None], motion["size"][:, None]
    is_old_free, is_new_free = _is_free(old), _is_free(new)
    weights = (is_old_free & is_new_free) + 1e-6
    moved = (new - old) * weights
    distance = (moved[..., :2] + moved[..., 2:]) / (weights[..., :2] + weights[..., 2:])
    new_size = new[..., 2:] - new[..., :2]
    # A box that is cut may be any amount smaller than its object.
    lowest = np.where(is_new_free[..., :2] & is_new_free[..., 2:], -np.inf, 0)
    highest = np.where(is_old_free[..., :2] & is_old_free[..., 2:], np.inf, 0)
    growth = np.log(new_size / size)
    log_growth = growth - 0.8 * (growth - growth.clip(lowest, highest))
    return Displacements(distance, (_BOX_NOISE * np.maximum(size, new_size)) ** 2, log_growth)


def log_ratios(motion: Records, found: Displacements) -> tuple[Float64s, Float64s]:
    """Return the (n, m) log likelihood ratios if the objects kept moving, and if they stood still."""
    sizes = _log_density(found.log_growth, np.full(2, _LOG_SIZE_NOISE**2))
    sizes += np.log(2 * np.pi * _NEW_LOG_SIZE_SPREAD**2)
    error = found.distance - motion["offset"][:, None]
    moving = _log_density(error, found.variance + motion["place_variance"][:, None])
    at_rest = _log_density(found.distance - motion["background_shift"][:, None], 2 * found.variance)
    return sizes + moving, sizes + at_rest + _AT_REST_LOG_ODDS


def corrected(motion: Records, boxes: Floats, distance: Floats, variance: Floats) -> Records:
    """Return MOTION records after each has seen its box, given that pair's (n, 2) displacement."""
    motion = motion.copy()
    error, total = distance - motion["offset"], motion["place_variance"] + variance
    motion["velocity"] += motion["covariance"] / total * error
    motion["velocity_variance"] -= motion["covariance"] ** 2 / total
    motion["covariance"] *= variance / total
    motion["place_variance"] *= variance / total
    motion["offset"], motion["background_shift"] = -variance / total * error, 0
    size, is_free, was_free = boxes[:, 2:] - boxes[:, :2], _is_free(boxes), _is_free(motion["box"])
    is_uncut, was_uncut = is_free[:, :2] & is_free[:, 2:], was_free[:, :2] & was_free[:, 2:]
    smoothed = np.where(was_uncut, np.sqrt(size * motion["size"]), size)
    motion["size"], motion["box"] = np.where(is_uncut, smoothed, np.maximum(size, motion["size"])), boxes
    return motion


def has_left(motion: Records) -> Bools:
    """Return a mask of the MOTION records whose boxes are expected wholly outside the frame."""
    first, last = motion["box"][:, :2] + motion["offset"], motion["box"][:, 2:] + motion["offset"]
    return np.asarray(((last < 0) | (first > 1)).any(axis=1))


def is_whole(boxes: Floats) -> Bools:
    """Return a mask of the (n, 4) boxes that the frame does not cut."""
    return np.asarray(_is_free(boxes).all(axis=1))


def _is_free(boxes: Floats) -> Bools:
    return (boxes > _BORDER) & (boxes < 1 - _BORDER)


def _log_density(error: Floats, variance: Floats) -> Float64s:
    """Return the log density of Student's t distribution in two dimensions, which are the last axis."""
    tail = np.log1p((error**2 / variance).sum(axis=-1) / _DEGREES_OF_FREEDOM)
    density: Float64s = -(_DEGREES_OF_FREEDOM / 2 + 1) * tail - np.log(2 * np.pi * variance).sum(axis=-1) / 2
    return density

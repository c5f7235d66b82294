"""Converts video frames to RGB, including those whose colour matrix FFmpeg's scaler refuses."""

from typing import Any

import numpy as np
from av.video.reformatter import VideoReformatter

from sightdb.detect.arrays import Pixels

# Matrix coefficients, as ITU-T H.273 numbers them.
_UNSPECIFIED, _YCGCO, _BT2020, _ICTCP = 2, 8, 9, 14
_SCALER_MATRICES = {0, 1, _UNSPECIFIED, 4, 5, 6, 7, _BT2020}
_FULL_RANGE = 2

# ITU-R BT.2100 defines these two, in 4096ths. It applies the first to linear light; applying it to the coded
# values instead keeps greys exact, and shifts saturated colours a little.
_RGB_TO_LMS = np.array([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]) / 4096
_LMS_TO_ICTCP = np.array([[2048, 2048, 0], [6610, -13613, 7003], [17933, -17390, -543]]) / 4096
_TO_RGB = {
    _YCGCO: np.array([[1, -1, 1], [1, 1, 0], [1, -1, -1]]),
    _ICTCP: np.linalg.inv(_LMS_TO_ICTCP @ _RGB_TO_LMS),
}


def to_rgb(scaler: VideoReformatter, frame: Any, size: tuple[int, int], interpolation: str) -> Pixels:
    """Return the frame as uint8 (height, width, 3), resized to `size`, which is (width, height)."""
    matrix = frame.colorspace
    if matrix in _SCALER_MATRICES:
        converted = scaler.reformat(frame, *size, "rgb24", interpolation=interpolation, threads=1)
        return np.asarray(converted.to_ndarray(), np.uint8)
    frame.colorspace = _BT2020  # The remaining matrices, such as constant luminance, are close to this one.
    try:
        if matrix not in _TO_RGB:
            return to_rgb(scaler, frame, size, interpolation)
        resized = scaler.reformat(frame, *size, "yuv444p", interpolation=interpolation, threads=1)
    finally:
        frame.colorspace = matrix
    black, spans = (0, [255, 255, 255]) if resized.color_range == _FULL_RANGE else (16, [219, 224, 224])
    components = resized.to_ndarray().transpose(1, 2, 0) - np.array([black, 128, 128], np.float32)
    rgb = components @ (_TO_RGB[matrix] * 255 / spans).T.astype(np.float32)
    return np.asarray(rgb.clip(0, 255).round(), np.uint8)

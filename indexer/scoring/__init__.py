"""The one path from frames to calibrated detections, for sweeps, `detect`, `eval` and held-out pictures.

Of `indexer`, it imports `media`, `execution`, the engines' interface and, for the starter pack, `formats`.
"""

"""Sweeps: from folders, manifests and URLs to stored detections. `run.py` is the entry point.

It scores through `scoring`, and imports no engine.
"""

"""Runs sweeps, from folders, manifests and URLs to stored detections. `run.py` is the entry point.

Of `indexer`, it imports `scoring`, `media`, `formats` and `execution`.
"""

"""Turns users' requests into registered classes, whichever engine trains them. `run.py` is the entry point.

It may import every package of `indexer` but `admin`, and reaches engines only through their interface.
"""

"""From users' requests to registered classes, whichever engine trains them. `run.py` is the entry point.

It reaches engines only through their interface.
"""

"""Reads the files that users bring, and runs sweeps, evaluations and training on them.

It imports `store` and `detect`, and never the public API.
"""

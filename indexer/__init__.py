"""Reads the files that users bring, and runs sweeps, evaluations and training on them.

It imports `store`, `detect` and shared modules such as `errors`, and never `library`, `cli` or `web`.
"""

"""Deformable part models. `detector.py` is the entry point: pyramid, propose, verify, suppress.

It imports `kernels` and the top level of `detect`, and never `neural`.
"""

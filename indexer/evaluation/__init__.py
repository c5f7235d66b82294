"""Measures classes on labelled pictures.

It scores through `scoring`, and imports no engine.
"""

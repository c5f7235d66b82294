"""Measures classes on labelled pictures.

Of `indexer`, it imports `scoring`, `datasets`, `media` and `execution`.
"""

"""Outlines of a store, which take about the same time whatever its size: tags, filters' values and folders.

`sample` draws the files that `common_tags` and `facets` look at.
"""

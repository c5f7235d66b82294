"""Draws boxes, contact sheets, curves, dendrograms and class sheets.

It imports `indexer` to read frames, and never the library, the command line or the page.
"""

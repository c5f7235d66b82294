"""The parts of `check` and `prune` that need the engines or the disk.

Of `indexer`, it imports `sweep`, `scoring`, `media` and the engines' interface. Nothing there imports it.
"""

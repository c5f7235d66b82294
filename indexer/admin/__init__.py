"""The parts of `check` and `prune` that need the engines or the disk.

Nothing else in `indexer` imports it.
"""

"""Storage: Postgres, which is the source of truth, and the LMDB filter bank that kernels read in place.

It imports `detect`, and never `indexer`.
"""

"""Postgres, which says what is true, and the LMDB filter bank that kernels read.

It imports `detect`, and never `indexer`.
"""

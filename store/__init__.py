"""Postgres, which says what is true, and the LMDB filter bank that kernels read."""

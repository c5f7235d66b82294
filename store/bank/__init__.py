"""The filter bank and the index of embeddings: caches in LMDB, which each machine builds from Postgres.

Of `store`, it imports `catalog` and `postgres`.
"""

"""The filter bank: a cache of the models in LMDB, which each machine builds from Postgres.

Of `store`, it imports `catalog` and `postgres`.
"""

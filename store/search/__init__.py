"""The query language, and the search of the inverted index that answers it.

Of `store`, it imports `results`, `catalog` and `postgres`.
"""

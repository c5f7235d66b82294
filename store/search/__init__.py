"""The query language, and the search of the inverted index and of the embeddings that answers it.

Of `store`, it imports `results`, `bank`, `catalog` and `postgres`.
"""

"""Queries: their language, their SQL, and finding the best frames by the inverted index."""

"""Reads users' photos and videos, from this machine or from a URL.

Of `indexer`, it imports only `processes`, and it imports nothing of `store`.
"""

"""Reads users' photos and videos, from this machine or from a URL.

It imports no other package of `indexer`, and nothing of `store`.
"""

"""Reads and writes tables, packs, Freebase, WordNet, voc-release5's models and exports.

Of `indexer`, it imports only the engines' interface and `media`.
"""

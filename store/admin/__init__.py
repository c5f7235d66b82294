"""Looking after the database: status, checks, pruning and backups.

It may import all of `store`, and nothing there imports it.
"""

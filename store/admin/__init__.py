"""Database maintenance: status, consistency checks, pruning, vacuuming and backups.

It may import all of `store`, and nothing there imports it.
"""

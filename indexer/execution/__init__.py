"""Runs tasks on threads or on Dask, behind one `concurrent.futures` executor.

Of `indexer`, it imports only `processes`.
"""

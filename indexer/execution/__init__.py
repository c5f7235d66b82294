"""Runs tasks on threads or on Dask, behind one `concurrent.futures` executor.

It imports no other package of `indexer`.
"""

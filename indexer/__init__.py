"""Reads the files that users bring, and spreads sweeps and evaluation over Dask."""

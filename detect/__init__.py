"""Arrays in, detections out. The top level has what both engines use: geometry, NMS, calibration, metrics.

It knows no database, no Dask and no file format, and imports no other package of sightdb.
"""

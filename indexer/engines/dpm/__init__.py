"""The engine of deformable part models: it ties `detect.dpm` to the filter bank and to training runs.

It never imports another engine.
"""

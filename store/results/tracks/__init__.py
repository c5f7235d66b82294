"""Tracks: the objects that are followed through videos. Start at `linking.py`.

Tracks are derived from a video's stored frames and one class's detections, always from its start. So they do
not depend on other classes, nor on the order in which chunks were written, and they need no file.
"""

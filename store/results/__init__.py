"""What sweeps store: files, frames, detections and coverage, and users' marks. Start at `writing.py`.

Of `store`, it imports `catalog` and `postgres`.
"""

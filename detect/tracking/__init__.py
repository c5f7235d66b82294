"""Follows objects through a video's sampled frames, whichever engine found them. Start at `linker.py`.

Of `detect`, it imports only `arrays`.
"""

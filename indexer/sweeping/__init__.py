"""Sweeps: from folders, manifests and URLs to stored detections."""

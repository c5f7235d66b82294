"""Arrays in, detections out. Import the modules by name: only some of them load numba."""

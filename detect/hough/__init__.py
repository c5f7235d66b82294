"""The multi-class Hough forest of Razavi, Gall and Van Gool, CVPR 2011, with their equations' numbers."""

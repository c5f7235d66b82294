"""The multi-class Hough forest of Razavi et al. 2011, as a proposer.

It imports `sketch`, for the cascade.
"""

"""The winner-take-all hashing proposer of Dean et al. 2013.

It imports `sketch`, for the features that it hashes and for the cascade.
"""

"""The default proposer: shared atom responses vote for places, and a cascade of estimates narrows them down.

It imports no other proposer.
"""

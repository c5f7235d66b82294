"""The embedded server, connections, locks and the declared schema.

It imports no other package of `store`.
"""

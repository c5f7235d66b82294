"""Classes and their versions, Freebase entities, evaluations, forests, stored views and the records of runs.

Of `store`, it imports only `postgres`.
"""

"""Compilation with numba, SIMD primitives, and the integer products that both engines score with.

Of `detect`, it imports only `arrays`.
"""

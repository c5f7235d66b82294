"""Proposers name the few places that are worth the verifier's time. `interface.py` says what each must do.

They import the models and the pyramid, and never the detector or training.
"""

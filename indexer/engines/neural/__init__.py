"""The engine of classifiers over a pretrained detector: it ties `detect.neural` to checkpoints and training.

It never imports another engine.
"""

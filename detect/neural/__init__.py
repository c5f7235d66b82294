"""The neural engine's pretrained detector, and linear classifiers over the embeddings of its regions.

It imports `kernels` and the top level of `detect`, and never `dpm`.
"""

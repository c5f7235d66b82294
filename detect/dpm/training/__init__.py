"""Trains part models: in closed form (`quick.py`), or by a latent SVM with hard negatives (`svm.py`).

It may import all of `dpm`, and nothing there imports it.
"""

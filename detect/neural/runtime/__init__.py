"""Runs pretrained transformers on ONNX Runtime, from graphs that are built once from their weights."""

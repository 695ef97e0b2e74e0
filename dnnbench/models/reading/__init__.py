"""Reads the nodes of an ONNX model as layers. Each driver's onnx.py has its own readers."""

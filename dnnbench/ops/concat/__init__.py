"""Concatenation: tensors joined along an axis."""

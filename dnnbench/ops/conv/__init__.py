"""Convolution: float and integer, forward and backward."""

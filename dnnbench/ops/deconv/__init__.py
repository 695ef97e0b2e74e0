"""Deconvolution: a convolution with its forward and backward-data passes exchanged."""

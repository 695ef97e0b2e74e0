"""Convolution by Winograd's algorithm; kernels_c/conv/winograd_api.h has the method."""

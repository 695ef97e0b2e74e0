"""What the planners of our own kernels share."""

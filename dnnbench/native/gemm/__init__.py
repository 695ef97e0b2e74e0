"""What the loops around the microkernel share, in convolution and in matmul."""

"""Our own C kernels. The module named after a driver turns its plan into a program."""

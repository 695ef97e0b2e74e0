"""Operations that the user defines in a Python file. Only workers and guests run such a file."""

"""Plain data that every layer shares. Only `arrays` and `interval` import numpy."""

"""A backend in a process of its own, which a worker drives."""

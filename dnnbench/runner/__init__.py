"""Runs problems in worker processes, which check and time them."""

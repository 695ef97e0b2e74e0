"""Nearest and linear changes of an image's size."""

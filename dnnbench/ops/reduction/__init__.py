"""Sums, products, extremes and norms along some dimensions."""

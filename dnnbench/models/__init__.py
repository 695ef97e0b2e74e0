"""Model files: their inputs, their whole runs as problems, and what a profile says of them."""

"""A weighted sum of tensors of one shape."""

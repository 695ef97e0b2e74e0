"""Channel shuffle: an axis is transposed, as a matrix of groups."""

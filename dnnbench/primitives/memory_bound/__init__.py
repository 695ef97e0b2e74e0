"""What the drivers without weights share: pooling, softmax, normalizations and their like."""

"""A copy into another layout or type, with quantization."""

"""Matrix multiplication: batched, strided and quantized."""

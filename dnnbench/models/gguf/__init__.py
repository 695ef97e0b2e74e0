"""llama.cpp's model files: their headers, and the layers that follow from those."""

# The nodes of these operators have no weights, and so go by the operator and their number.
ATTENTION, ROPE = "FLASH_ATTN_EXT", "ROPE"

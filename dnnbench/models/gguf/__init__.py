"""llama.cpp's model files: their headers, and the layers that follow from those."""

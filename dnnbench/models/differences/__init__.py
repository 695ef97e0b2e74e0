"""How two versions of an ONNX model differ, layer by layer."""

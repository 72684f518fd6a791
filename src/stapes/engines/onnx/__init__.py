"""The `onnx` engine, on ONNX Runtime."""

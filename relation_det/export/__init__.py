"""A trained model as one ONNX or safetensors file."""

"""The networks: tensors in, tensors out, with no knowledge of the config."""

"""The networks, their losses and the meta-architectures."""

"""Building blocks that both papers share. Tensors are batch first."""

"""From a network's scores to relations, graphs and prediction rows. NumPy only."""

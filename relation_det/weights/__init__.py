"""Files of weights: our checkpoints, DETR's and QPIC's. Opening one never runs code."""

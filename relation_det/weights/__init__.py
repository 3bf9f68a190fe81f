"""Weight files: ours, DETR's and QPIC's."""

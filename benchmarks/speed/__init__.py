"""Our models beside DETR and Deformable DETR of `transformers`."""

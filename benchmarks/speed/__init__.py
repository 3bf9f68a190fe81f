"""Our models beside DETR and Deformable DETR as `transformers` ships them."""

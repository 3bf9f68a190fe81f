_BASE_: Base-tiny.yaml
MODEL:
  META_ARCHITECTURE: PST
  RELATION:
    SEEDING:
      SHARED_BOXES: True
  PST:
    DECODER_LAYERS: 1
    TRIPLET_HEAD: False
    INFERENCE: combined
OUTPUT_DIR: output/pst_tiny

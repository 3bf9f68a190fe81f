_BASE_: Base-finetune.yaml
MODEL:
  META_ARCHITECTURE: PST
  PST:
    DECODER_LAYERS: 1
    TRIPLET_HEAD: False
    INFERENCE: combined
OUTPUT_DIR: output/pst_finetune

_BASE_: Base-finetune.yaml
MODEL:
  META_ARCHITECTURE: DDS
  DDS:
    # The detector is its object branch, so one decoder is left, for the relations.
    SEPARATE_ENCODERS: False
    SEPARATE_DECODERS: False
    OBJECT_DECODER_LAYERS: 1
OUTPUT_DIR: output/dds_finetune

# Table 5, row 1: the base network.
_BASE_: shared_encoder.yaml
MODEL:
  DDS:
    SEPARATE_DECODERS: False
OUTPUT_DIR: output/dds_single_decoder

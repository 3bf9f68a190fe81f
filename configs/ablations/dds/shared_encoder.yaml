# Table 5, row 2.
_BASE_: no_relation_region.yaml
MODEL:
  DDS:
    SEPARATE_ENCODERS: False
OUTPUT_DIR: output/dds_shared_encoder

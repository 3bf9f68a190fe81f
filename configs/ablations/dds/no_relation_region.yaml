# Table 5, row 3.
_BASE_: ../../hico/dds_R_50.yaml
MODEL:
  DDS:
    RELATION_REGION: False
OUTPUT_DIR: output/dds_no_relation_region

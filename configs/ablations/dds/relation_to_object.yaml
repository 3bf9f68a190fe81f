# Section 5.2: shared queries.
_BASE_: ../../hico/dds_R_50.yaml
MODEL:
  DDS:
    SHARE_QUERIES: relation_to_object
OUTPUT_DIR: output/dds_relation_to_object

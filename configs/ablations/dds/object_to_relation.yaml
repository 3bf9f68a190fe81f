# Section 5.2: shared queries.
_BASE_: ../../hico/dds_R_50.yaml
MODEL:
  DDS:
    SHARE_QUERIES: object_to_relation
OUTPUT_DIR: output/dds_object_to_relation

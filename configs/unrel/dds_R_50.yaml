# DDS, table 4, which reports pair@0.5.
_BASE_: ../vrd/dds_R_50.yaml
DATASETS:
  TEST: [unrel_test]
OUTPUT_DIR: output/unrel_dds
